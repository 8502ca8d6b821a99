"""Reads text files as people really save them."""

import math
from pathlib import Path
from typing import NamedTuple, TextIO

from charset_normalizer import from_bytes

from nistor.errors import InputError

# UTF-16 and UTF-32 are tried only where a byte-order mark asks for them.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SAMPLE_BYTES = 65_536


class NotTextError(InputError):
    def __init__(self, name: str, line: int) -> None:
        super().__init__(f"{name}:{line}: not utf-8 text; save it as UTF-8")
        self.line = line


class Decoded(NamedTuple):
    text: str  # with its own line ends
    encoding: str
    has_mark: bool


def decode_exactly(data: bytes, name: str) -> Decoded:
    """The text, and how it was saved, for writing it back."""
    # A sample of one character and no limit on oddness: the first encoding that fits is taken.
    # With more to go by, the library prefers the likelier text, and misreads a short file.
    match = from_bytes(
        data, 1, 1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or (match.encoding == "cp1252" and b"\0" in data):
        readable = data.decode(errors="replace").partition("\ufffd")[0]
        raise NotTextError(name, readable.count("\n") + 1)
    return Decoded(str(match), match.encoding, match.bom)


def decode(data: bytes, name: str) -> str:
    """With no byte-order mark, and every kind of line end turned into `\\n`."""
    # A Windows-1252 editor may have kept UTF-8's mark, as three letters.
    text = decode_exactly(data, name).text.lstrip("\ufeff").removeprefix("ï»¿")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, max_bytes: int | None = None) -> str:
    try:
        with path.open("rb") as file:
            data = file.read() if max_bytes is None else file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if max_bytes is not None and len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes")
    return decode(data, str(path))


def open_text(path: Path, name: str) -> TextIO:
    """For a file too large to hold. Its first bytes decide the encoding."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        # Cut between two characters, whatever their width.
        sample = sample[: max(at for at in range(0, len(sample), 4) if not at or sample[at] < 128)]
    encoding = decode_exactly(sample, name).encoding
    return path.open(encoding=encoding.replace("utf_8", "utf_8_sig"), errors="replace")


def printable(text: str) -> str:
    """One line with no control characters, so that a name cannot act on a terminal or a log."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
