"""YAML text or a Python mapping, as a tree of dicts, lists and strings.

Every scalar stays text until the setting that owns it says what it is. That keeps a column named `no` or `010` as
typed and lets `1e-4` be a number, all of which YAML's own typing gets wrong.
"""

import os
from collections.abc import Mapping
from typing import Any

import yaml

from pipeline.errors import ConfigError, Problem

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 20
NULLS = ("", "~", "null", "Null", "NULL")

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TOO_DEEP = f"the config is nested more than {MAX_DEPTH} levels deep"


class Tree:
    """The values in a YAML text and the line of each dotted key. Raises `yaml.YAMLError`."""

    def __init__(self, text: str) -> None:
        self.lines: dict[str, int] = {}
        self.duplicates: list[Problem] = []
        self._values = self._characters = 0
        _refuse_deep_nesting(text)
        root = yaml.compose(text, _Loader)
        self.value = None if root is None else self._build(root, ())

    def _build(self, node: yaml.Node, path: tuple[str, ...]) -> Any:
        self._charge(node, path)
        if path:
            self.lines.setdefault(".".join(path), node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*path, str(index))) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, path)
        return node.value

    def _build_mapping(self, node: yaml.MappingNode, path: tuple[str, ...]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, child in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise _fault("a key must be plain text", name)
            key = ".".join((*path, name.value))
            if name.value in mapping:
                self.duplicates.append(Problem(key, f"already set on line {self.lines[key]}. Keep one of the two."))
            self.lines[key] = name.start_mark.line + 1
            value = self._build(child, (*path, name.value))
            is_null = isinstance(child, yaml.ScalarNode) and not child.style and value in NULLS
            mapping[name.value] = None if is_null else value
        return mapping

    def _charge(self, node: yaml.Node, path: tuple[str, ...]) -> None:
        """Aliases are counted each time they are used, since a few lines of them can stand for gigabytes."""
        self._values += 1
        self._characters += sum(map(len, path)) + len(node.value)
        if len(path) > MAX_DEPTH:
            raise _fault(_TOO_DEEP, node)
        if self._values > MAX_VALUES or self._characters > 10 * MAX_BYTES:
            raise _fault(f"the config expands to more than {MAX_VALUES:,} values or 10 MB", node)


def _refuse_deep_nesting(text: str) -> None:
    """PyYAML builds nodes recursively, so this has to be known first."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _fault(_TOO_DEEP, event)


def _fault(problem: str, place: Any) -> yaml.YAMLError:
    """An error at a node or an event."""
    return yaml.composer.ComposerError(problem=problem, problem_mark=place.start_mark)


def tree_from_python(value: Any, depth: int = 0) -> Any:
    """The tree that the same settings would give in a file. Takes paths and NumPy values too."""
    if depth > MAX_DEPTH:
        raise ConfigError(f"{_TOO_DEEP.capitalize()}.")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): tree_from_python(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [tree_from_python(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int | float) else value
