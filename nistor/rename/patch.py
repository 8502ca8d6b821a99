"""Edits of text, as a unified diff or written to the files. All other bytes stay."""

import difflib
import os
import re
import shutil
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from nistor.errors import InputError
from nistor.text import decode, decode_exactly

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_NO_END = b"\n\\ No newline at end of file\n"


class Edit(NamedTuple):
    at: int
    end: int
    text: str


def applied(text: str, edits: Iterable[Edit]) -> str:
    pieces, done = [], 0
    for edit in sorted(set(edits)):
        pieces += [text[done : edit.at], edit.text]
        done = max(done, edit.end)
    return "".join([*pieces, text[done:]])


def map_to_original(edits: Iterable[Edit]) -> Callable[[int], int | None]:
    """Return a function from an offset after `edits` to the offset before, or None if inserted.

    >>> [map_to_original([Edit(1, 1, "xy"), Edit(2, 4, "z")])(offset) for offset in range(6)]
    [0, None, None, 1, 2, 4]
    """
    ordered, starts, shift = [Edit(0, 0, ""), *sorted(set(edits))], [], 0
    for edit in ordered:
        starts.append(edit.at + shift)
        shift += len(edit.text) - (edit.end - edit.at)

    def map_offset(offset: int) -> int | None:
        index = bisect_right(starts, offset) - 1
        edit, distance = ordered[index], offset - starts[index]
        if distance >= len(edit.text):
            return edit.end + distance - len(edit.text)
        return edit.at if distance == 0 and edit.at < edit.end else None

    return map_offset


def edited(data: bytes, file: str, edits: Iterable[Edit]) -> bytes:
    """The offsets are those of the text as sources read it: no mark, and `\\n` for line ends."""
    decoded, plain = decode_exactly(data, file), decode(data, file)
    text = decoded.text
    ends = re.findall(r"\r\n?|\n", text) or ["\n"]
    mark = len(re.sub(r"\r\n", "\n", text)) - len(plain)

    def placed(at: int) -> int:
        return mark + at + ends[: plain.count("\n", 0, at)].count("\r\n")

    result = applied(
        text, (Edit(placed(e.at), placed(e.end), e.text.replace("\n", ends[0])) for e in edits)
    )
    codec = decoded.encoding
    if codec in ("utf_16", "utf_32"):
        codec += "_le" if data.startswith(b"\xff\xfe") else "_be"
    return data.removesuffix(text.encode(codec)) + result.encode(codec)


def unified_diff(root: Path, files: Mapping[str, bytes]) -> bytes:
    """With no `diff --git` line, since git then takes the paths from the current folder."""
    lines: list[bytes] = []
    for file, new in sorted(files.items()):
        was, now = _LINE.findall((root / file).read_bytes()), _LINE.findall(new)
        names = _quoted(f"a/{file}"), _quoted(f"b/{file}")
        for line in difflib.diff_bytes(difflib.unified_diff, was, now, *names):
            lines.append(line if line.endswith(b"\n") else line + _NO_END)
    return b"".join(lines)


def _quoted(path: str) -> bytes:
    """As git writes a name with a space, a quote or a control character."""
    name = os.fsencode(path)
    escaped = re.sub(rb'[\0-\x1f"\\\x7f]', lambda found: b"\\%03o" % ord(found[0]), name)
    return b'"%s"' % escaped if escaped != name or b" " in name else name


def write_all(root: Path, files: Mapping[str, bytes]) -> None:
    """Changes all the files or none. A link stays a link."""
    with ExitStack() as undo, ExitStack() as tidy:
        try:
            staged = []
            for file, data in files.items():
                path = (root / file).resolve()
                if not os.access(path, os.W_OK):
                    raise PermissionError(0, "it is read-only")
                staged.append((file, path, path.read_bytes(), _staged(path, data, tidy)))
            for file, path, old, new in staged:  # noqa: B007
                new.replace(path)
                undo.callback(path.write_bytes, old)
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}; no file was changed") from None
        undo.pop_all()


def _staged(path: Path, data: bytes, tidy: ExitStack) -> Path:
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".nistor-")
    tidy.callback(Path(name).unlink, missing_ok=True)
    with os.fdopen(handle, "wb") as stream:
        stream.write(data)
    with suppress(PermissionError):  # some file systems have no modes
        shutil.copymode(path, name)
    return Path(name)
