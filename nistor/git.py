"""The one function that runs git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from nistor.errors import InputError

TIMEOUT_SECONDS = 60


class GitError(InputError):
    """Git is not installed, exited with a nonzero status, or timed out."""


class GitTimeoutError(GitError):
    """Git gave no result, so the failure says nothing about the repository."""


def run_git(
    directory: Path,
    *arguments: str,
    env: Mapping[str, str] = frozendict(),
    timeout: float = TIMEOUT_SECONDS,
) -> bytes:
    """Return git's standard output. `env` is added to this process's environment."""
    try:
        result = subprocess.run(
            ["git", "--literal-pathspecs", "-C", directory, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**os.environ, "GIT_OPTIONAL_LOCKS": "0", **env},
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        command = " ".join(arguments)
        raise GitTimeoutError(f"{directory}: `git {command}` timed out after {timeout} s") from None
    except (OSError, ValueError) as error:
        raise GitError(f"cannot run git: {error}") from None
    if result.returncode:
        raise GitError(f"{directory}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout
