"""The limits under `checks`, against what was measured."""

from collections.abc import Mapping

from pipeline.arrays import Ints
from pipeline.config.settings import Checks
from pipeline.report import Check, Drift


def run_checks(
    limits: Checks,
    sizes: Ints,
    silhouette: float | None,
    missing_shares: Mapping[str, float],
    reassigned: float | None,
    drift: Drift | None,
) -> list[Check]:
    """A minimum fails on a figure that is undefined. A maximum passes when there is no run to compare with."""
    rows = int(sizes.sum())
    measured = {
        "min_rows": rows,
        "min_cluster_share": int(sizes.min()) / rows if rows else None,
        "min_silhouette": silhouette,
        "max_missing_share": max(missing_shares.values(), default=0.0),
        "max_reassigned": reassigned,
        "max_drift": drift["max"] if drift else None,
    }
    incomparable = {"max_drift"} if drift and not drift["features"] and drift["clusters"] is None else set()
    checks = []
    for name, value in measured.items():
        if (limit := getattr(limits, name)) is not None:
            if name in incomparable:
                value, passed = None, False
            elif name.startswith("min"):
                passed = value is not None and value >= limit
            else:
                passed = value is None or value <= limit
            checks.append(Check(name=name, limit=limit, value=value, passed=passed))
    return checks
