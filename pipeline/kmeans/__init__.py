"""k-means over blocks of rows. It knows arrays, and nothing of files or configs."""
