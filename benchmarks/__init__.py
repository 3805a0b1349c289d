"""Speed and quality, measured beside other k-means libraries. Run with `make bench`."""
