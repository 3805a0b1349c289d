"""What `inspect` and `explain` can tell from stored files alone. Nothing here needs the kernels, so it is quick."""

from collections.abc import Iterator
from typing import cast

from pydantic import TypeAdapter, ValidationError

from pipeline.config import load_config
from pipeline.errors import ConfigError
from pipeline.publish.stored import REPORT, TRACE, find_run, is_config, read_report
from pipeline.report import FORMAT_VERSION, PredictionReport, RunReport, Trace
from pipeline.store import Folder, RunStore
from pipeline.store.folder import own_report
from pipeline.views.summary import RUNS_LISTED, history, inspection


def inspect_run(run: str) -> Iterator[str]:
    """For a config: its latest run, or its newest if none has passed, and then a list of its runs."""
    store = RunStore(load_config(run).config.output.dir) if is_config(run) else None
    runs = store.runs() if store else []
    folder = (store.latest() or runs[-1]) if store and runs else find_run(run)
    try:
        yield from inspection(_run_or_prediction(folder), folder.location)
    except KeyError as key:
        raise ConfigError(f"{REPORT} in {folder.location} lacks {key}. Restore it, or use another run.") from None
    if runs:
        yield from history([read_report(earlier) for earlier in reversed(runs[-RUNS_LISTED:])], len(runs))


def _run_or_prediction(folder: Folder) -> RunReport | PredictionReport:
    prediction = own_report(folder.place, "prediction")
    if prediction and prediction["format_version"] == FORMAT_VERSION:
        return cast(PredictionReport, prediction)
    return read_report(folder)


def read_trace(folder: Folder, report: RunReport) -> Trace:
    if not (folder.place / TRACE).exists():
        raise ConfigError(
            f"run {report['run_id']} kept no trace. To see its iterations, run it again with --set kmeans.trace=true "
            "(for up to 1,000 rows). To see why one row is in its cluster, add --row N."
        )
    try:
        return TypeAdapter(Trace).validate_json(folder.read(TRACE))
    except ValidationError:
        raise ConfigError(f"{TRACE} in {folder.location} is damaged. Run the config again.") from None
