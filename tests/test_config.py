"""Reading a config: values as people write them, paths, variables and overrides."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pipeline.config import config_for_prediction, load_config
from pipeline.errors import ConfigError
from pipeline.inputs.files import find_files

MINIMAL = "input:\n  path: data.csv\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a text as job/nightly.yaml, from a working directory beside it."""
    (tmp_path / "job").mkdir()
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")

    def load(text, *overrides, encoding="utf-8"):
        (tmp_path / "job/nightly.yaml").write_bytes(text.encode(encoding))
        return load_config("../job/nightly.yaml", overrides)

    return load


def test_paths_are_relative_to_where_they_were_written(load, tmp_path):
    config = load(MINIMAL + "checks:\n  baseline: ../base").config
    assert config.input.path == (str(tmp_path / "job/data.csv"),)
    assert config.output.dir == str(tmp_path / "job/outputs/nightly")
    assert config.checks.baseline == str(tmp_path / "base")
    config = load(MINIMAL, "input.path=[a.csv, 's3://bucket/b.csv']", "output.dir=out").config
    assert config.input.path == (str(tmp_path / "cwd/a.csv"), "s3://bucket/b.csv")
    assert config.output.dir == str(tmp_path / "cwd/out")


def test_the_configs_folder_is_no_pattern(tmp_path):
    folder = tmp_path / "sales [old]"
    folder.mkdir()
    (folder / "a.csv").touch()
    (folder / "b[1].csv").touch()
    (folder / "job.yaml").write_text("input:\n  path: ['a*.csv', a.csv, 'b[1].csv']")
    paths = load_config(folder / "job.yaml").config.input.path
    found = [file.path for path in paths for file in find_files([path], [], [])]
    assert found == [str(folder / name) for name in ("a.csv", "a.csv", "b[1].csv")]


@pytest.mark.parametrize("name", ["iris.yaml", "five_points", "configs/penguins.yaml"])
def test_shipped_configs_are_found_by_name(name, monkeypatch):
    root = Path(__file__).resolve().parents[1]
    monkeypatch.chdir(root)
    config = load_config(name).config
    assert Path(config.input.path[0]).is_file()
    assert config.output.dir == str(root / "outputs" / Path(name).stem)


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        (
            "input.features",
            "[2010, no, 010, 1.50, null, 2020-01-01]",
            ["2010", "no", "010", "1.50", "null", "2020-01-01"],
        ),
        ("input.features", "age", ["age"]),
        ("input.features", "auto", "auto"),
        ("input.id", "", []),
        ("input.label", "off", "off"),
        ("input.label", "null", None),
        ("input.label", "'null'", "null"),
        ("input.na_values", "[-200, '', ~]", ["-200", "", "~"]),
        ("input.missing", "{2010: 0, a.b: drop}", {"2010": 0.0, "a.b": "drop"}),
        ("input.delimiter", "tab", "\t"),
        ("input.delimiter", r"'\t'", "\t"),
        ("input.delimiter", r'"\t"', "\t"),
        ("input.header_row", "0", 0),
        ("split.test_size", "7%", 0.07),
        ("kmeans.tol", "1e-6", 1e-6),
        ("kmeans.k", "010", 10),
        ("kmeans.k", "{max: 60}", {"min": 2, "max": 60}),
        ("kmeans.trace", "yes", True),
        ("output.html", "no", False),
        ("engine.memory", "512MB", 512_000_000),
        ("engine.memory", "1.5 gb", 1_500_000_000),
        ("engine.memory", "2Gi", 2 * 2**30),
    ],
)
def test_values_mean_the_same_in_a_file_and_after_set(load, key, written, expected):
    section, name = key.split(".")
    header = "" if section == "input" else f"{section}:\n"
    in_file = load(f"{MINIMAL}{header}  {name}: {written}\n")
    assert in_file.public[section][name] == expected
    assert load(MINIMAL, f"{key}={written}").config == in_file.config


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MINIMAL.replace("\n", "\r\n"), "utf-8-sig"),
        (MINIMAL, "utf-16"),
        (MINIMAL.replace(" ", "\N{NO-BREAK SPACE}"), "utf-8"),
        (f"---\n{MINIMAL}split:\nchecks: {{}}\noutput:\n", "utf-8"),
    ],
)
def test_files_as_they_are_saved(load, text, encoding):
    assert load(text, encoding=encoding).config == load(MINIMAL).config


def test_overrides_need_no_quotes_and_the_last_wins(load):
    overrides = ["input.delimiter=,", "input.id=ID #", "input.missing.a.b=0", "seed=1", "seed=2", "kmeans.k.max=9"]
    config = load(MINIMAL, *overrides).config
    assert (config.input.delimiter, config.input.id, config.input.missing) == (",", ("ID #",), {"a.b": 0})
    assert (config.seed, config.kmeans.k.max) == (2, 9)


def test_given_centroids_set_k(load):
    assert load(MINIMAL, "kmeans.init=[[0], [1], [5]]").config.kmeans.k == 3


def test_a_dict_takes_python_values_and_is_left_unchanged(tmp_path):
    source = {
        "input": {"path": tmp_path / "a.csv", "features": [2010, "x"]},
        "kmeans": {"k": np.int64(2), "init": np.array([[0.1, 1e-20], [2, 3]])},
        "output": {"dir": tmp_path},
    }
    config = load_config(source, ["input.id=name"]).config
    assert config.input.features == ("2010", "x")
    assert config.kmeans.init == ((0.1, 1e-20), (2, 3))
    assert list(source["input"]) == ["path", "features"]


def test_the_public_config_has_no_secrets_and_loads_again(load, monkeypatch, tmp_path):
    for name, value in {"DAY": "monday", "K": "4", "OUT": "s3://me:hunter2@runs/x"}.items():
        monkeypatch.setenv(name, value)
    text = "input:\n  path: ['${DAY}.csv', 's3://me:hunter/2@bucket/a.csv']\nkmeans:\n  k: ${K}\noutput:\n  dir: ${OUT}"
    loaded = load(text)
    assert loaded.config.input.path == (str(tmp_path / "job/monday.csv"), "s3://me:hunter/2@bucket/a.csv")
    assert loaded.config.kmeans.k == 4
    assert loaded.public["input"]["path"] == [str(tmp_path / "job/${DAY}.csv"), "s3://bucket/a.csv"]
    assert (loaded.public["kmeans"]["k"], loaded.public["output"]["dir"]) == ("${K}", "${OUT}")
    assert load_config(json.loads(json.dumps(loaded.public))).public == loaded.public


def test_an_at_sign_in_an_object_name_is_no_credential(load):
    assert load(MINIMAL, "input.path=s3://bucket/a@b.csv").public["input"]["path"] == ["s3://bucket/a@b.csv"]


def test_prediction_needs_only_its_own_variables(load, monkeypatch, tmp_path):
    text = "input:\n  path: ${V}.csv\n  id: name\nseed: ${V}\nkmeans:\n  k: ${V}\noutput:\n  dir: ${V}"
    monkeypatch.setenv("V", "3")
    stored, with_check = load(text).public, load(text, "checks.min_rows=${V}").public
    monkeypatch.delenv("V")
    config = config_for_prediction(stored, "new.csv", ["engine.threads=1"]).config
    assert config.input.path == (str(tmp_path / "cwd/new.csv"),)
    assert (config.input.id, config.engine.threads) == (("name",), 1)
    with pytest.raises(ConfigError, match=r"checks\.min_rows: the environment variable V"):
        config_for_prediction(with_check, "new.csv", [])


@pytest.mark.parametrize(("new", "decimal"), [("b.CSV.gz", ","), ("folder", ","), ("b.parquet", None)])
def test_prediction_keeps_the_layout_of_like_files(load, new, decimal):
    stored = load(MINIMAL, "input.decimal=,", "input.na_values=-200").public
    reading = config_for_prediction(stored, new, []).config.input
    assert (reading.decimal, reading.na_values) == (decimal, ("-200",))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("kmeans.k=5", "predict cannot change this"),
        ("input.features=[a]", "predict cannot change this"),
        ("input={path: a.csv}", "predict cannot change this"),
        ("input.delimitr=;", "Did you mean 'delimiter'"),
    ],
)
def test_prediction_cannot_change_the_model(load, override, message):
    with pytest.raises(ConfigError, match=message):
        config_for_prediction(load(MINIMAL).public, "new.csv", [override])


def test_reading_a_config_imports_no_heavy_library():
    code = "import sys, pipeline.config; print({'numpy', 'pyarrow', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
