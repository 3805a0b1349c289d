"""From fitted centroids to numbered clusters and a label for every row."""
