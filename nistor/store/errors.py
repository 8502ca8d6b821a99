"""What the driver's errors mean: whether to try again, and what to tell the user."""

from neo4j import exceptions

from nistor.errors import ConflictError, NistorError, UnavailableError

_DriverError = exceptions.DriverError | exceptions.Neo4jError


class HaltedError(UnavailableError):
    """Neo4j is running, but its database takes no queries. A lone server stays so."""


class CommitInDoubtError(UnavailableError):
    """The connection broke during a commit, which may or may not have been stored."""


def may_repeat(error: _DriverError, *, write: bool) -> bool:
    if isinstance(error, exceptions.IncompleteCommit):
        return not write
    return error.is_retryable() or isinstance(error, exceptions.ConnectionPoolError)


def explained(error: _DriverError, cause: str | None) -> NistorError | None:
    """None for a fault of Nistor's own, such as a wrong query. `cause` is that of any outage."""
    match error:
        case exceptions.AuthError():
            return UnavailableError("Neo4j refused NEO4J_USER and NEO4J_PASSWORD")
        case exceptions.ConstraintError():
            return ConflictError("something with that name exists already")
        case exceptions.IncompleteCommit():
            return CommitInDoubtError(cause or "Neo4j stopped answering during a commit")
        case exceptions.DatabaseUnavailable():
            return HaltedError(cause or "Neo4j's database is not available")
        case (
            exceptions.ServiceUnavailable()
            | exceptions.SessionExpired()
            | exceptions.ConnectionPoolError()
            | exceptions.TransientError()
        ):
            return UnavailableError(cause or "Neo4j is not answering")
        case exceptions.Neo4jError():
            return _refusal(error, cause)
    return None


def _refusal(error: exceptions.Neo4jError, cause: str | None) -> UnavailableError | None:
    code = error.code or ""
    if "TimedOut" in code or "Terminated" in code or "LockClientStopped" in code:
        return UnavailableError("Neo4j did not finish the query in time")
    if "DatabaseNotFound" in code:
        return UnavailableError("Neo4j has no database named by NEO4J_DATABASE")
    if not isinstance(error, exceptions.DatabaseError):
        return None
    if code.endswith(("TransactionLogError", "TransactionStartFailed")):
        return HaltedError(
            cause
            or "Neo4j failed to write, as on a full disk, and takes no query until it restarts"
        )
    if code.endswith("TransactionCommitFailed"):
        cause = cause or "Neo4j could not store the write, as on a full disk"
    return UnavailableError(cause) if cause else None
