"""The pipeline's k-means for arrays, with scikit-learn's conventions and without depending on it."""

from pipeline.estimator.kmeans import KMeans

__all__ = ["KMeans"]
