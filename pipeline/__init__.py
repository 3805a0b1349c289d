"""Batch k-means from one YAML file."""
