"""Writes stand-in runs and predictions, whose files say which run they belong to. Also runs as a process."""

import json
import sys

from pipeline.errors import PipelineError
from pipeline.store import PredictionStore, RunStore, scratch_folder
from pipeline.store.place import Place


def fill(draft, kind="run", passed=True, repeats=100):
    draft.write("labels.parquet", draft.run_id.encode() * repeats)
    status = "passed" if passed else "failed_checks"
    report = {"format_version": 1, "kind": kind, "status": status, "run_id": draft.run_id, "repeats": repeats}
    draft.write("report.json", json.dumps(report).encode())


def write_run(location, passed=True, repeats=100, keep=None, spare=()):
    store = RunStore(location)
    with store.draft() as draft:
        fill(draft, "run", passed, repeats)
        folder = store.publish(draft, passed=passed)
    if keep:
        store.prune(keep, spare)
    return folder


def write_prediction(location, passed=True):
    store = PredictionStore(location)
    with store.draft() as draft:
        fill(draft, "prediction", passed)
        return store.publish(draft, passed=passed)


def whole_id(folder):
    """The id of a folder, having checked that all its files are whole and from one writer."""
    report = json.loads(folder.read("report.json"))
    assert folder.read("labels.parquet") == report["run_id"].encode() * report["repeats"]
    return report["run_id"]


def names_in(location):
    return set(Place.at(location).entries())


def wait_for_test(message):
    print(message, flush=True)
    sys.stdin.readline()


def main(task, location):
    if task == "forever":
        wait_for_test("ready")
        while True:
            write_run(location, keep=2)
    elif task == "large":
        write_run(location, repeats=100_000)
    elif task == "scratch":
        with scratch_folder() as folder:
            wait_for_test(folder)
    else:
        store = RunStore(location) if task == "run" else PredictionStore(location)
        with store.draft() as draft:
            fill(draft, task)
            wait_for_test(draft.run_id)
            store.publish(draft, passed=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except PipelineError as error:
        sys.exit(str(error))
