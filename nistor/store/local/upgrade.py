"""Moves a home's data directory to the locked Neo4j release.

Neo4j upgrades a store in place, and no older release can open it afterwards. So it only ever
upgrades a copy, which replaces the data directory once it has opened. The original is kept.
"""

import logging
import os
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from nistor.errors import InputError, NistorError, UnavailableError
from nistor.store.local.jars import get_locked_version

log = logging.getLogger(__name__)

_VERSION_FILE = "neo4j-version"
_UNMARKED_VERSION = "5.26"  # of a data directory with no version file


def get_staging_home(directory: Path) -> Path:
    """Return the home that holds the copy while the Neo4j in `directory` is upgraded."""
    return directory / "upgrade"


def upgrade_data(directory: Path, verify_staging_home: Callable[[], None]) -> None:
    """Make `directory/data` ready for the locked release. No server may be using it.

    `verify_staging_home` starts a server on the copy, queries it and stops it.
    """
    data, staging_home = directory / "data", get_staging_home(directory)
    copy = staging_home / "neo4j/data"
    if copy.exists() and not data.exists():  # killed between the two renames below
        copy.rename(data)
    shutil.rmtree(staging_home, ignore_errors=True)
    if not (data / "databases").exists():
        mark_version(data)
        return
    stored, locked = _read_version(data), get_locked_version()
    if stored == locked:
        return
    if _parse_version(stored) > _parse_version(locked):
        raise InputError(
            f"{data} was written by Neo4j {stored}, and this Nistor runs {locked}; upgrade Nistor"
        )
    log.warning("Upgrading a copy of %s from Neo4j %s to %s", data, stored, locked)
    try:
        shutil.copytree(data, copy, copy_function=_copy_durably)
        shutil.copy2(directory / "password", copy.parent)
        mark_version(copy)
        verify_staging_home()
        backup = data.rename(directory / f"data-{stored}-{datetime.now(UTC):%Y%m%dT%H%M%S}")
    except (OSError, NistorError) as error:
        shutil.rmtree(copy, ignore_errors=True)
        # `copytree` goes on after a failure, and lists one for each file.
        cause = error.args[0][0][2] if isinstance(error, shutil.Error) else error
        raise UnavailableError(
            f"cannot upgrade {data} from Neo4j {stored} to {locked}, so it is unchanged: {cause}"
        ) from None
    copy.rename(data)
    shutil.rmtree(staging_home, ignore_errors=True)
    log.warning("Upgraded. The original is in %s; delete it when you no longer need it", backup)


def mark_version(data: Path) -> None:
    """Record that the locked release owns the data directory `data`."""
    data.mkdir(exist_ok=True)
    (data / _VERSION_FILE).write_text(get_locked_version())


def _read_version(data: Path) -> str:
    file = data / _VERSION_FILE
    return (file.read_text().strip() if file.exists() else "") or _UNMARKED_VERSION


def _parse_version(version: str) -> list[int]:
    return list(map(int, version.split(".")))


def _copy_durably(source: str, target: str) -> None:
    # Neo4j syncs only the files that it changes.
    with Path(shutil.copy2(source, target)).open("rb+") as file:
        os.fsync(file)
