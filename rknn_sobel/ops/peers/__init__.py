"""What ``bench`` times the built-in specs against: a file for each spec that OpenCV can stand in for."""
