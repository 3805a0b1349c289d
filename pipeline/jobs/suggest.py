"""`init`: the config that an experienced analyst would start from."""

import os
import re
from collections.abc import Iterator

import numpy as np
import yaml

from pipeline.arrays import Floats
from pipeline.config import load_config
from pipeline.inputs import Kind, Source, open_source
from pipeline.jobs.glance import glance
from pipeline.locations import is_url, redact
from pipeline.prepare.carry import peek
from pipeline.prepare.fitting import MAX_ONE_HOT
from pipeline.prepare.names import words_of

SKEWED = 2.0
CALENDAR = {"year", "yr", "quarter", "month", "week", "weekday", "dow", "day", "hour", "minute", "date"}
CODES = {"code", "zip", "zipcode", "postcode", "postal", "phone", "type", "class", "category", "region", "key"}
TAIL = """\
kmeans:
  k: auto  # or a number, or a range such as {min: 2, max: 60}
# split:
#   test_size: 0.3  # hold out rows, to see whether the clusters generalise
"""


def suggest_config(data: str) -> str:
    config = load_config({"input": {"path": data}, "output": {"dir": "outputs"}}).config
    source = open_source(config.input)
    roles, rows, _ = glance(source, config)
    scalars = (name for name in roles.features if source.columns[name].kind is Kind.NUMBER)
    numbers = {name: _present(rows.column(name)[0]) for name in scalars}
    suspects = [name for name, values in numbers.items() if _looks_coded(name, values)]
    skewed = [name for name, values in numbers.items() if name not in suspects and _is_skewed(values)]
    categories = list(_few_valued_text(source, roles.named("unused")))

    # An absolute path works wherever the config is saved.
    lines = ["input:", f"  path: {_yaml(redact(data) if is_url(data) else os.path.abspath(data))}"]
    lines.append(f"  # Clustered: {_yaml(roles.features[:30])}{' and more' * (len(roles.features) > 30)}")
    if ids := roles.named("id"):
        lines.append(f"  id: {_yaml(ids)}  # copied to the labels, never clustered")
    if categories:
        lines += ["  # Text with few values. Cluster on it, or list it under keep to profile it per cluster:"]
        lines += [f"  # categorical: {_yaml(categories)}"]
    if suspects:
        lines += ["  # These look like codes or calendar parts, but are clustered as quantities unless excluded:"]
        lines += [f"  # exclude: {_yaml(suspects)}"]
    if any(rows.rows_with_gaps()[name] for name in roles.features):
        lines.append("  missing: impute  # some cells are empty: impute the mean, drop the row, or stop with an error")
    lines += ["scale:", "  method: standard"]
    if skewed:
        lines.append(f"  log: {_yaml(skewed)}  # skewed: a few large values would take clusters for themselves")
    return "\n".join([*lines, TAIL])


def _present(values: Floats) -> Floats:
    present: Floats = values[~np.isnan(values)].astype(float)
    return present


def _looks_coded(name: str, values: Floats) -> bool:
    is_whole = len(values) and not (values % 1).any()
    is_year = is_whole and values.min() >= 1900 and values.max() <= 2100
    is_numbered = "no" in words_of(name) and name.lower().rstrip(".").endswith("no")  # not NO2, nor no_of_visits
    return bool(is_year or (is_whole and (is_numbered or words_of(name) & (CALENDAR | CODES))))


def _is_skewed(values: Floats) -> bool:
    """Long-tailed, with no negative value, and on a scale where log1p does something about it."""
    if len(values) < 20 or values.min() < 0 or values.max() < 10 or values.min() == values.max():
        return False
    before, after = (np.mean(((x - x.mean()) / x.std()) ** 3) for x in (values, np.log1p(values)))
    return bool(before > SKEWED and abs(after) < 0.75 * before)


def _few_valued_text(source: Source, unused: list[str]) -> Iterator[str]:
    for name, values in peek(source, [name for name in unused if source.columns[name].kind is Kind.TEXT]).items():
        if 1 < len(set(values)) <= min(MAX_ONE_HOT, len(values) / 2):
            yield name


def _yaml(value: str | list[str]) -> str:
    """On one line, quoted wherever YAML needs it."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    style = None if re.fullmatch(r"[\w/][\w./ -]*", value) else '"'
    return yaml.safe_dump([value], default_style=style, default_flow_style=True, allow_unicode=True, width=10**9)[1:-2]
