"""`python dask_ml_job.py SCHEDULER TABLE K OUT` does our job with dask-ml's defaults, on a running cluster."""

import json
import sys

import dask
import dask.array as da
import dask.dataframe as dd
from dask_ml.cluster import KMeans
from dask_ml.metrics import pairwise_distances_argmin_min
from dask_ml.model_selection import train_test_split
from dask_ml.preprocessing import StandardScaler
from distributed import Client


def main(table: str, k: int, out: str) -> None:
    frame = dd.read_parquet(table).persist()
    rows = frame.drop(columns="id").to_dask_array(lengths=True)
    train, _ = train_test_split(rows, test_size=0.3, random_state=0)
    scaler = StandardScaler().fit(train)
    model = KMeans(k, random_state=0).fit(scaler.transform(train).persist())
    clusters, distances = pairwise_distances_argmin_min(scaler.transform(rows), model.cluster_centers_)
    labels = frame[["id"]].assign(cluster=clusters, distance=distances)
    _, mean = dask.compute(labels.to_parquet(out, write_index=False, compute=False), da.square(distances).mean())
    print(json.dumps({"mean_squared_distance": float(mean)}))


if __name__ == "__main__":
    with Client(sys.argv[1]):
        main(sys.argv[2], int(sys.argv[3]), sys.argv[4])
