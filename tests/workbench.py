"""A folder in which to save tables and run the pipeline on them, in this process or through the CLI."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import pipeline


class Workbench:
    ROOT = Path(__file__).parent.parent

    def __init__(self, folder):
        self.folder = folder

    def config(self, data, out="out", **settings):
        """`data` is a frame, the text of a CSV file or a path. `kmeans__k=3` sets kmeans.k."""
        config = {"input": {"path": str(self.save(data))}, "output": {"dir": str(self.folder / out), "html": False}}
        for key, value in settings.items():
            *section, name = key.split("__")
            (config.setdefault(section[0], {}) if section else config)[name] = value
        return config

    def save(self, data, name="data"):
        if isinstance(data, pd.DataFrame):
            data.to_parquet(path := self.folder / f"{name}.parquet")
            return path
        if isinstance(data, str):
            (path := self.folder / f"{name}.csv").write_text(data, encoding="utf-8")
            return path
        return data

    def run(self, data, **settings):
        return pipeline.run(self.config(data, **settings))

    def config_file(self, data, **settings):
        (path := self.folder / "job.yaml").write_text(yaml.safe_dump(self.config(data, **settings)))
        return path

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, text=True, **{"cwd": self.folder, **streams, **options})

    def cli(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=120)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def blobs(sizes, width=2, gap=12.0, seed=0):
    """Round clusters in a frame of x0, x1, ... The centres do not depend on the seed."""
    centres = gap * np.random.default_rng(99).permutation(np.mgrid[:8, :8].reshape(2, -1).T)[: len(sizes)]
    points = np.random.default_rng(seed).normal(size=(sum(sizes), width))
    points[:, :2] += np.repeat(centres, sizes, axis=0)
    return pd.DataFrame(points).add_prefix("x")


def vectors(run):
    return np.stack(run.centroids["cluster_vector"])
