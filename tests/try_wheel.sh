#!/bin/sh
# What a new user does: install the wheel somewhere else, and go from a CSV file to a prediction.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir source work
(cd "$checkout" && cp -R pipeline pyproject.toml README.md LICENSE "$scratch/source")  # A build litters its folder.
"$checkout/.venv/bin/python" -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source
env/bin/pip install --quiet --constraint "$checkout/constraints.txt" dist/*.whl
rm -r source

cd work
PATH="$scratch/env/bin:$PATH"
cp "$checkout/data/penguins.csv" .
kmeans-pipeline init penguins.csv >birds.yaml
kmeans-pipeline run birds.yaml
kmeans-pipeline inspect birds.yaml >/dev/null
kmeans-pipeline predict birds.yaml penguins.csv --out scored --quiet
test -s outputs/birds/latest/report.html
test -s scored/labels.parquet
test -f "$scratch"/env/lib/python*/site-packages/pipeline/py.typed
echo "The wheel works."
