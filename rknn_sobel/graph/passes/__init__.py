"""What backends share: each module gives a new graph, or a printable value, and leaves its argument alone."""
