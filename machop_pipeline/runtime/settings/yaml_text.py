"""Parses machop.yaml into lists, mappings and text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any

import yaml

from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import read_text

# Text copied from a web page has these, and YAML takes them for letters.
_NO_BREAK_SPACE = re.compile(r"(?m)^ *(?:-|(?:- +)?[\w-]+:)? *\xa0")


def read_yaml(path: Path) -> Any:
    text = read_text(path, limits.SETTINGS_SIZE)
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"{path}, line {line}: holds a no-break space. Type a plain one there.")
    try:
        loader = _TextLoader(text)
        root = loader.get_single_node()
        _check_expansion(root, path)
        return root and loader.construct_document(root)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = " ".join(str(getattr(error, "problem", error)).split())
        raise InputError(
            f"{place}: {problem}. Write 'key: value' lines, indented with spaces."
        ) from None
    except RecursionError:
        raise limits.DEPTH.passed(path) from None


def _check_expansion(root: yaml.Node | None, path: Path) -> None:
    """An alias counts as all that it stands for."""
    level, count = [root], 0
    for _ in range(limits.DEPTH.most + 1):
        below = chain.from_iterable(map(_children, level))
        level = list(islice(below, limits.SETTINGS_VALUES.most + 1))
        limits.SETTINGS_VALUES.check(count := count + len(level), path)
    if level:
        raise limits.DEPTH.passed(path)


def _children(node: yaml.Node | None) -> Iterable[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return chain.from_iterable(node.value)
    return node.value if isinstance(node, yaml.SequenceNode) else ()


class _TextLoader(yaml.SafeLoader):
    """Leaves typing to the settings, so that a column named `no` or `007` keeps its name."""

    yaml_implicit_resolvers = {
        start: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = set()
        for key, _ in node.value:
            if str(key.value) in names:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            names.add(str(key.value))
        return super().construct_mapping(node, deep)
