"""Reads the YAML of a repository, and the files that its definitions include.

They may be a stranger's, and what is read here can be quoted in a comment on a pull request.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml
from msgspec import msgpack
from yaml.composer import Composer

from nistor import cache
from nistor.model import Problem
from nistor.workspace.files import FileError, as_prefix, read_source_text

MAX_BYTES = 10_000_000
MAX_VALUES = 500_000
# A fixture often lists a few columns of a real table, and is no schema of it.
FIXTURES = re.compile(r"(?:^|/)(?:(?:unit_?)?tests?|test_?data|fixtures)/")
# The property of a table that names the file which lists its columns.
SCHEMA_FILE = "schema_file"
# The property that lists, with spaces between, the variables that a table's name lacks.
MISSING_VARIABLES = "missing_variables"


def is_open(root: Path, path: str) -> bool:
    """Whether the path, and what it links to, is in the workspace and is not hidden."""
    # Without pathlib, which costs more than the read of a small file does.
    steps = accumulate(path.split("/"), "{}/{}".format, initial=str(root))
    if "/." not in f"/{path}" and not any(map(os.path.islink, islice(steps, 1, None))):
        return not path.startswith("/")
    real, top = os.path.realpath(f"{root}/{path}"), as_prefix(os.path.realpath(root))
    if path.startswith("/") or not f"{real}/".startswith(top):
        return False
    return "/." not in f"/{path}/{real[len(top) :]}"


def read_inside(root: Path, file: str) -> str:
    if "\0" in file or not is_open(root, file):
        raise FileError(f"{file[:200]}: it is hidden or outside the workspace", "refused")
    if not os.path.isfile(f"{root}/{file}"):  # noqa: PTH113
        raise FileError(f"{file[:200]}: there is no such file")
    return read_source_text(root, file, MAX_BYTES)


def problem_of(error: FileError, file: str) -> Problem:
    return Problem(error.code, str(error).removeprefix(f"{file}: "), file, error.line)


class Tagged(SimpleNamespace):
    """A value under a tag of some tool's own, such as `!include`."""

    tag: str
    value: Any
    line: int


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader), Composer):  # type: ignore[misc]
    """Composes in Python, since deep nesting overflows the stack of the C composer."""

    get_single_node = Composer.get_single_node

    def __init__(self, text: str) -> None:
        super().__init__(text)  # type: ignore[call-arg]
        Composer.__init__(self)


def _tagged(loader: _Loader, tag: str, node: yaml.Node) -> Tagged:
    if isinstance(node, yaml.MappingNode):
        value = loader.construct_mapping(node, deep=True)
    elif isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    else:
        value = node.value
    return Tagged(tag=tag, value=value, line=node.start_mark.line + 1)


_Loader.add_multi_constructor("!", _tagged)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(root: Path, file: str) -> Any:
    """Raises FileError. The two sides of a check share the result, so do not change it."""
    return parse_yaml(read_inside(root, file), file)


def read_cached_yaml(root: Path, file: str) -> Any:
    """The same through the user's cache, so not for a file that may hold a password."""
    text = read_inside(root, file)
    if kept := cache.recall(bytes, "yaml", text):
        return _unpacked(kept)
    value = parse_yaml(text, file)
    # YAML has sets, pairs and huge numbers, which MessagePack would not give back.
    with suppress(ValueError, TypeError, OverflowError, RecursionError):
        if cache.is_open() and _unpacked(packed := _packed(value)) == value:
            cache.keep(packed, "yaml", text)
    return value


def _packed(value: Any) -> bytes:
    return msgpack.encode(value, enc_hook=lambda tagged: msgpack.Ext(0, _packed(vars(tagged))))


def _unpacked(data: bytes | memoryview) -> Any:
    return msgpack.decode(data, ext_hook=lambda _, inner: Tagged(**_unpacked(inner)))


def parse_yaml(text: str, file: str) -> Any:
    try:
        return _parsed(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise FileError(f"{file}: not valid YAML: {error.problem}", line=line) from None
    except (yaml.YAMLError, ValueError, LookupError) as error:
        raise FileError(f"{file}: not valid YAML: {str(error)[:200]}") from None
    except RecursionError, OverflowError:
        cause = f"{file}: nested too deeply, or it has more than {MAX_VALUES:,} values"
        raise FileError(cause, "limit_exceeded") from None


@lru_cache(maxsize=8192)
def _parsed(text: str) -> Any:
    loader = _Loader(text)
    if (node := loader.get_single_node()) is None:
        return None
    if "*" in text and _size(node, {}) > MAX_VALUES:
        raise OverflowError
    return loader.construct_document(node)


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """An alias counts as all that it stands for."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // 100
    if id(node) not in known:
        is_mapping = isinstance(node, yaml.MappingNode)
        members = [each for pair in node.value for each in pair] if is_mapping else node.value
        known[id(node)] = 1 + sum(_size(member, known) for member in members)
    return known[id(node)]
