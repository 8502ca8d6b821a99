"""Tells which files may have changed since they were read, without reading them."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path

# A file system's clock may tick this slowly, so a later write could leave the same times.
_SETTLED_SECONDS = 2
UNSURE = 0


def stamps(root: Path, files: Iterable[str], read_from: float) -> list[int]:
    """A number for each file, for texts that are read at or after the time `read_from`.

    It covers the file's name, so a file is as it was if its stamp is among the earlier ones.
    """
    settled, found = int((read_from - _SETTLED_SECONDS) * 1e9), []
    for file in files:
        try:
            seen = os.stat(f"{root}/{file}")  # noqa: PTH116
        except OSError, ValueError:
            found.append(UNSURE)
            continue
        # No tool can set the time of the last change back, as it can that of the last write.
        written, changed = seen.st_mtime_ns, seen.st_ctime_ns
        name = zlib.crc32(file.encode(errors="surrogatepass"))
        stamp = hash((name, seen.st_ino, seen.st_size, written, changed))
        found.append(stamp if written < settled and changed < settled else UNSURE)
    return found
