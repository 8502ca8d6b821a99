"""Analyzes SQL files on all cores, and prints their results as one JSON document."""

import json
import os
import re
import signal
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from nistor.errors import InputError
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.sql.limits import MAX_CHARACTERS
from nistor.sql.lineage import Lineage
from nistor.sql.result import Diagnostic
from nistor.text import decode, read_text

STDIN = Path("-")

# Four bytes hold any character, so a file beyond this is certainly over the engine's limit.
_MAX_BYTES = 4 * MAX_CHARACTERS + 4
# Below this much SQL, starting processes takes longer than it saves.
_BYTES_FOR_A_PROCESS = 100_000
# In upper case. Most functions are temporary, and no other file can call those.
_DEFINES_ROUTINE = re.compile(r"FUNCTION(?<!TEMP FUNCTION)(?<!TEMPORARY FUNCTION)\b|PROCEDURE\b")

# Turns a file's lineage, or the reason why it has none, into JSON and its diagnostics.
Render = Callable[[Lineage | Diagnostic], tuple[dict[str, Any], Sequence[Diagnostic]]]


@dataclass(frozen=True)
class Job:
    catalog: Catalog
    render: Render
    pretty: bool
    default_project: str | None = None
    default_dataset: str | None = None

    def __call__(self, path: Path) -> tuple[bytes, Sequence[Diagnostic]]:
        sql = _read(path)
        if isinstance(sql, Diagnostic):
            result, diagnostics = self.render(sql)
        else:
            lineage = Lineage(sql, self.catalog, self.default_project, self.default_dataset)
            result, diagnostics = self.render(lineage)
        encoded = _encode(result)
        return msgspec.json.format(encoded, indent=2) if self.pretty else encoded, diagnostics


def find(folder: Path, recursive: bool = True) -> list[Path]:
    """The `.sql` files of a folder, but not those in hidden ones such as `.git`."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if recursive and not name.startswith(".")]
        found += [Path(parent, name) for name in names if name.lower().endswith(".sql")]
    return sorted(found)


def add_routines(job: Job, paths: Sequence[Path]) -> None:
    """Lets each file call the routines that the others define. They override the catalog's."""
    for path in paths:
        sql = _read(path) if _size(path) else None  # a pipe can be read only once
        if isinstance(sql, str) and _DEFINES_ROUTINE.search(sql.upper()):
            analysis = analyze(
                sql,
                Catalog(),
                default_project=job.default_project,
                default_dataset=job.default_dataset,
            )
            job.catalog.routines.update({routine.name: routine for routine in analysis.routines})


def run(
    job: Job, paths: Sequence[Path], processes: int | None
) -> Iterator[tuple[bytes, Sequence[Diagnostic]]]:
    """The result of each file, in order. Without a number of processes, there is one a core."""
    if processes is None:
        size = sum(map(_size, paths))
        processes = min(_cores(), size // _BYTES_FOR_A_PROCESS)
    processes = min(processes, len(paths))
    if processes < 2:
        yield from _with_progress(map(job, paths), len(paths))
        return
    pool = futures.ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(job,))
    try:
        chunk = max(1, min(16, len(paths) // (4 * processes)))
        yield from _with_progress(pool.map(_work, paths, chunksize=chunk), len(paths))
    finally:
        pool.shutdown(cancel_futures=True)


def located(path: Path, diagnostic: Diagnostic) -> str:
    return f"{path}:{diagnostic.line}:{diagnostic.column}: {diagnostic.code}: {diagnostic.message}"


def print_json(encoded: bytes) -> None:
    sys.stdout.buffer.write(encoded + b"\n")
    sys.stdout.buffer.flush()


def print_by_name(results: Iterable[tuple[str, bytes]], pretty: bool) -> None:
    """Prints `{name: result}` as the results come, so that memory does not grow with a folder."""
    # On a terminal, the output waits for the progress bar to finish.
    results = list(results) if sys.stdout.isatty() else results
    write, indent, is_empty = sys.stdout.buffer.write, b"\n  " if pretty else b"", True
    for name, encoded in results:
        write((b"{" if is_empty else b",") + indent + _encode(name) + (b": " if pretty else b":"))
        write(encoded.replace(b"\n", indent) if pretty else encoded)
        is_empty = False
    print_json(b"{}" if is_empty else b"\n}" if pretty else b"}")


def _read(path: Path) -> str | Diagnostic:
    try:
        if path == STDIN:
            return decode(sys.stdin.buffer.read(_MAX_BYTES), "stdin")
        if not (size := _size(path)):
            return read_text(path, _MAX_BYTES)
        if size > _MAX_BYTES:
            return Diagnostic("limit_exceeded", f"More than {_MAX_BYTES:,} bytes in one file", 1, 1)
        return read_text(path)  # a read with a limit first sets that much memory aside
    except InputError as error:
        line = re.search(r":(\d+): ", str(error))
        return Diagnostic("unsupported", str(error), int(line[1]) if line else 1, 1)


def _size(path: Path) -> int:
    """Zero for a pipe, and for what is not there."""
    with suppress(OSError):
        status = path.stat()
        return status.st_size if stat.S_ISREG(status.st_mode) else 0
    return 0


def _encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # A file name that is not UTF-8, or half a surrogate pair spelled out in a string.
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _with_progress[T](results: Iterator[T], total: int) -> Iterator[T]:
    if total < 2 or not sys.stderr.isatty():
        yield from results
        return

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        yield from progress.track(results, total, description="Reading SQL")


_jobs: list[Job] = []


def _start_worker(job: Job) -> None:
    # Ctrl-C reaches every process of the group; only the parent should act on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _jobs.append(job)


def _work(path: Path) -> tuple[bytes, Sequence[Diagnostic]]:
    return _jobs[0](path)
