"""What a kernel must give: inputs to try, the graph in NumPy, and the comparison. It knows no backend."""
