"""The table workload at ten times its size, within a memory limit that holds a fraction of it."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.options import Options
from benchmarks.processes import Outcome, job_config, our_job, warm_job
from benchmarks.tables import Row, at_most, show, verdict
from benchmarks.workloads import WORKLOADS, parquet_table

LIMIT_MB = 1000


def run(options: Options) -> None:
    if options.cases(["table"]):
        show("Whole process", compare(options))


def compare(options: Options) -> Iterator[Row]:
    k, limit = WORKLOADS["table"].k, {"engine": {"memory": f"{LIMIT_MB}MB"}}
    small, large = (job_config(parquet_table("table", replace(options, scale=options.scale * n)), k) for n in (1, 10))
    tenth = warm_job(small | limit, options.repeats)
    yield line(tenth, f"{LIMIT_MB}MB")
    free = our_job(large | {"engine": {"memory": "1TB"}}, options.repeats)
    yield line(free, "none")
    bounded = our_job(large | limit, options.repeats)
    is_same = bounded.report["metrics"] == free.report["metrics"]
    yield line(bounded, f"{LIMIT_MB}MB") | {
        "Peak MB": at_most(bounded.megabytes, LIMIT_MB),
        "Times no limit": at_most(bounded.seconds / free.seconds, 2),
        "Times a tenth of the rows": at_most(bounded.seconds / tenth.seconds, 11),
        "Same metrics": verdict(is_same, is_same, "bit for bit"),
    }


def line(outcome: Outcome, limit: str) -> Row:
    return {
        "Rows": f"{outcome.report['rows']['total']:,}",
        "Limit": limit,
        "Iterations": outcome.report["n_iter"],
        "Seconds": outcome.seconds,
        "Peak MB": outcome.megabytes,
        **dict.fromkeys(["Times no limit", "Times a tenth of the rows", "Same metrics"]),
    }
