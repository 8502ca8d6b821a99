"""Lists a workspace's files, and reads the JSON that tools leave there."""

import json
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
lazy from pathspec import GitIgnoreSpec

from nistor.errors import SourceError
from nistor.text import NotTextError, decode

MAX_JSON_BYTES = 1_000_000_000
SUFFIXES = (".sql", ".sqlx", ".json", ".yml", ".yaml", ".py")
_SKIPPED = {".git", "node_modules", "__pycache__", "site-packages", "dbt_packages", "dbt_modules"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


class FileError(SourceError):
    def __init__(self, message: str, code: str = "unreadable", line: int | None = None) -> None:
        super().__init__(message)
        self.code, self.line = code, line


@dataclass(frozen=True)
class Tree:
    """The files that a source could want, relative to `root` and with `/`."""

    root: Path
    files: tuple[str, ...]
    # Why each folder that could not be listed could not.
    unlisted: dict[str, str]

    def under(self, folder: str, suffix: str | tuple[str, ...]) -> list[str]:
        prefix = as_prefix(folder)
        suffixes = (suffix,) if isinstance(suffix, str) else suffix
        endings = {each.rpartition(".")[2] for each in suffixes}
        fitting = sorted(file for each in endings for file in self._by_ending.get(each, ()))
        return [f for f in fitting if f.startswith(prefix) and f.lower().endswith(suffix)]

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in self.files:
            found[file.rpartition(".")[2].lower()].append(file)
        return found


def walk(
    root: Path, start: str = "", suffixes: tuple[str, ...] = SUFFIXES, hidden: bool = False
) -> Tree:
    """Skips installed packages and, without `hidden`, dot files. A linked folder is listed once."""
    files: list[str] = []
    unlisted: dict[str, str] = {}
    pending = [as_prefix(start)]
    linked = [as_prefix(os.path.realpath(root / start))]
    while pending:
        prefix = pending.pop()
        try:
            with os.scandir(f"{root}/{prefix}") as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError as error:
            unlisted[prefix] = error.strerror or "cannot be listed"
            continue
        if not _ENVIRONMENT_MARKS.isdisjoint(entries) and prefix != as_prefix(start):
            continue
        for name, entry in sorted(entries.items()):
            if (name.startswith(".") and not hidden) or name in _SKIPPED:
                continue
            is_plain = entry.is_file(follow_symlinks=False)
            if not is_plain and (
                entry.is_dir(follow_symlinks=False) or _is_new_folder(entry, linked)
            ):
                pending.append(f"{prefix}{name}/")
            elif name.lower().endswith(suffixes) and (is_plain or _is_linked_file(entry)):
                files.append(prefix + name)
    return Tree(root, tuple(sorted(files)), unlisted)


def is_bare(folder: Path) -> bool:
    """Whether the folder is there, with no file at any depth but hidden ones."""
    for _, subfolders, files in os.walk(folder):
        if not all(name.startswith(".") for name in files):
            return False
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
    return folder.is_dir()


def _is_new_folder(entry: os.DirEntry[str], seen: list[str]) -> bool:
    if not entry.is_symlink() or not os.path.isdir(entry):  # noqa: PTH112
        return False
    target = as_prefix(os.path.realpath(entry))
    if any(target.startswith(other) or other.startswith(target) for other in seen):
        return False
    seen.append(target)
    return True


def _is_linked_file(entry: os.DirEntry[str]) -> bool:
    """A broken link counts, so that it is reported. A pipe does not: reading it would hang."""
    return entry.is_symlink() and (Path(entry).is_file() or not os.path.exists(entry))  # noqa: PTH110


def as_prefix(folder: str) -> str:
    return "" if folder in ("", ".") else f"{folder.rstrip('/')}/"


def join(*parts: str) -> str:
    """A tidy relative path, "" for the workspace itself. Windows separators are accepted."""
    path = posixpath.normpath(posixpath.join(*(part.replace("\\", "/") for part in parts)))
    return "" if path == "." else path


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a path matches these patterns, written as in `.gitignore`."""
    lines = [pattern.removeprefix("./") for pattern in patterns]
    if not lines or lines == ["*"]:
        return lambda _: bool(lines)
    return GitIgnoreSpec.from_lines(lines).match_file


def peek(path: Path, size: int = 16_384) -> bytes:
    """A file's two ends, less the zeros of UTF-16: enough to tell which tool wrote it."""
    try:
        with path.open("rb") as file:
            data = file.read(size)
            if len(data) == size:
                file.seek(-size, os.SEEK_END)
                data += file.read()
    except OSError:
        return b""
    return data.replace(b"\0", b"")


def is_broken_json(root: Path, file: str) -> bool:
    """Whether it is empty, cut short or unreadable, so that its content cannot say whose it is."""
    try:
        return not read_json(root, file, dict[str, msgspec.Raw] | list[msgspec.Raw])  # type: ignore[arg-type]
    except SourceError:
        return True


def read_source_text(root: Path, file: str, max_bytes: int = MAX_JSON_BYTES) -> str:
    """Messages name `file` as the workspace does, so that they are the same in every checkout."""
    try:
        # Without pathlib and buffering, which cost more than the read of a small file does.
        with open(os.path.join(root, file), "rb", buffering=0) as stream:  # noqa: PTH118, PTH123
            if os.fstat(stream.fileno()).st_size > max_bytes:
                cause = f"{file}: larger than the limit of {max_bytes:,} bytes"
                raise FileError(cause, "limit_exceeded")
            return decode(stream.readall(), file)
    except OSError as error:
        raise FileError(f"{file}: {error.strerror}") from None
    except NotTextError as error:
        raise FileError(str(error), line=error.line) from None


def parse_json[T](text: str, file: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise SourceError(f"{file}: {error}") from None
    except msgspec.DecodeError, RecursionError:
        pass
    # The standard parser is slower, but it knows the line, and takes the NaN that Python writes.
    try:
        return convert(json.loads(text), shape, file)
    except json.JSONDecodeError as error:
        cause = error.msg if text.strip() else "the file is empty"
        raise SourceError(f"{file}:{error.lineno}: not valid JSON: {cause}") from None
    except RecursionError, ValueError:
        raise SourceError(f"{file}: nested too deeply, or a number is too long") from None


def read_json[T](root: Path, file: str, shape: type[T]) -> T:
    return parse_json(read_source_text(root, file), file, shape)


def convert[T](data: Any, shape: type[T], origin: str) -> T:
    try:
        return msgspec.convert(data, shape, strict=False)
    except msgspec.ValidationError as error:
        raise SourceError(f"{origin}: {error}") from None
