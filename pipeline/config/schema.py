"""The config's JSON Schema, for editors: `python -m pipeline.config.schema > docs/config.schema.json`."""

import json
from typing import Any

from pipeline.config.settings import Config

VARIABLE = {"type": "string", "pattern": r"\$\{.+\}"}
# Editors type YAML's scalars before they validate, so a column named 2010 reaches them as a number.
ANY_SCALAR = ["string", "number", "boolean"]


def config_schema() -> dict[str, Any]:
    """What may be written in a file, which is wider than the types that settings have once read."""
    schema = Config.model_json_schema()
    del schema["$defs"]["Output"]["properties"]["dir"]["default"]  # it depends on the config's name
    for section in (schema, *schema["$defs"].values()):
        section["properties"] = {name: _setting(setting) for name, setting in section["properties"].items()}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "kmeans-pipeline config"}


def _setting(setting: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in setting:  # a section, which may be left empty
        return {"anyOf": [{"$ref": setting["$ref"]}, {"type": "null"}]}
    notes = {key: setting.pop(key) for key in ("description", "default") if key in setting}
    del setting["title"]
    return notes | _widened(setting)


def _widened(schema: dict[str, Any]) -> dict[str, Any]:
    forms = _forms(schema)
    takes_any_text = any(form.get("type") == ANY_SCALAR for form in forms)
    return {"anyOf": forms if takes_any_text else [*forms, VARIABLE]}


def _forms(schema: dict[str, Any]) -> list[dict[str, Any]]:
    if "anyOf" in schema:
        return [form for choice in schema["anyOf"] for form in _forms(choice)]
    if schema.get("type") == "string" and not schema.keys() & {"enum", "const", "pattern"}:
        return [schema | {"type": ANY_SCALAR}]
    inner = {key: _widened(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    return [schema | inner]


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=2))
