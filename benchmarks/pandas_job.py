"""One of our configs, done the pandas and scikit-learn way: `python pandas_job.py CONFIG.json`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score

READERS = {
    ".csv": pd.read_csv,
    ".gz": pd.read_csv,
    ".feather": pd.read_feather,
    ".jsonl": lambda path: pd.read_json(path, lines=True),
    ".xlsx": lambda path: pd.read_excel(path, engine="calamine"),
    ".npy": lambda path: pd.DataFrame(np.load(path)).rename_axis("id").reset_index(),
}
SCALERS = {"standard": preprocessing.StandardScaler, "robust": preprocessing.RobustScaler}


def prepare(frame: pd.DataFrame, config: dict) -> np.ndarray:
    if "embedding" in frame:
        return preprocessing.normalize(np.stack(frame["embedding"]))
    categorical = config["input"].get("categorical", [])
    numbers = frame.drop(columns=["id", "weight", *categorical], errors="ignore")
    rows = SCALERS[config["scale"]["method"]]().fit_transform(numbers.fillna(numbers.mean()))
    return np.hstack([rows, pd.get_dummies(frame[categorical])]) if categorical else rows


def main(config: dict) -> None:
    path, out, k = Path(config["input"]["path"]), Path(config["output"]["dir"]), config["kmeans"]["k"]
    frame = READERS.get(path.suffix, pd.read_parquet)(path)
    rows = prepare(frame, config)
    choices = range(2, 21) if k == "auto" else [k]
    models = [KMeans(k, random_state=1).fit(rows, sample_weight=frame.get("weight")) for k in choices]
    model = max(models, key=lambda model: calinski_harabasz_score(rows, model.labels_)) if k == "auto" else models[0]
    out.mkdir(parents=True)
    distance = np.linalg.norm(rows - model.cluster_centers_[model.labels_], axis=1)
    frame[["id"]].assign(cluster=model.labels_, distance=distance).to_parquet(out / "labels.parquet")
    pd.DataFrame(model.cluster_centers_).add_prefix("x").to_parquet(out / "centroids.parquet")
    print(json.dumps({"inertia": float(model.inertia_)}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
