"""The cache of the commands that read a whole workspace and need no database."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path

from nistor import cache
from nistor.estate.digest import code_version, digest


def user_cache(*trees: Path) -> AbstractContextManager[None]:
    """None is used inside the trees that are read, where a change could bring its own."""
    # `Settings` is slow to import, and a wrong setting that is not used must not stop the command.
    folder = cache.get_cache_directory(os.environ.get("NISTOR_CACHE", "")).resolve() / "check"
    if any(folder.is_relative_to(tree.resolve()) for tree in trees):
        return nullcontext()
    readers = [sys.version, *map(version, ("jinja2", "pyyaml", "msgspec"))]
    return cache.kept_in(folder / "cache.sqlite", digest([code_version(), readers]))
