"""The errors that Nistor explains to its user. The API and the command map each to a status."""

from collections.abc import Mapping, Sequence


class NistorError(Exception):
    """A fault whose message is written for the user."""


class InputError(NistorError, ValueError):
    """A file, setting or parameter is wrong."""


class NotFoundError(NistorError):
    def __init__(self, message: str, near: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.near = list(near)


class ConflictError(NistorError):
    """The request is sound, but the present state rules it out."""


class EditConflictError(ConflictError):
    """Fields changed after the caller read them. `conflicts` maps each to its stored value."""

    def __init__(self, conflicts: Mapping[str, object]) -> None:
        super().__init__(f"{', '.join(conflicts)}: changed by another request after it was read")
        self.conflicts = dict(conflicts)


class ForbiddenError(NistorError):
    """The caller lacks a permission, or the feature is switched off."""


class UnavailableError(NistorError):
    """Neo4j or an outside service is away. Trying again may work."""


class SourceError(NistorError):
    """A source could not be read, so its last good report stands."""
