"""Reading and writing the files that ``run`` takes: images, arrays and video."""
