"""Rules and actions, as stored and as served. Give a new field a default, and never rename one."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from nistor.errors import InputError
from nistor.ids import MAX_ID_LENGTH
from nistor.operations.cron import next_firing
from nistor.settings import parse_duration

NodeId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
NodeIds = Annotated[tuple[NodeId, ...], Meta(max_length=1000)]
Title = Annotated[str, Meta(pattern=r"\S", max_length=300)]
_Count = Annotated[int, Meta(ge=0, le=2**62)]
# A field name is put between backticks in SQL, so it holds nothing that could close them.
_FIELD = r"[^.`\\\[\]\x00-\x1f]+(\[\])?"
_COLUMN_PATH = re.compile(rf"{_FIELD}(\.{_FIELD})*")

# A paused rule's queued actions wait for it. A disabled rule's are cancelled.
RuleStatus = Literal["active", "paused", "disabled"]
ActionStatus = Literal["queued", "running", "succeeded", "failed", "cancelled", "skipped"]
ExecutorType = Literal["webhook", "data_quality_check"]


class Webhook(Struct, tag="webhook", frozen=True, forbid_unknown_fields=True):
    url: Annotated[str, Meta(max_length=2000)]


class Check(
    Struct, tag="data_quality_check", frozen=True, forbid_unknown_fields=True, omit_defaults=True
):
    check: Literal["not_null", "unique", "freshness", "row_count"]
    column: Annotated[str, Meta(max_length=1000)] | None = None
    max_age: Annotated[str, Meta(max_length=40)] = "24h"
    min_rows: _Count = 1
    max_rows: _Count | None = None

    def __post_init__(self) -> None:
        try:
            parse_duration(self.max_age)
        except InputError as error:
            raise InputError(f"max_age: {error}") from None
        if self.column is None and self.check in ("not_null", "unique"):
            raise InputError("column: a value is required for this check")
        if self.column is not None and not _COLUMN_PATH.fullmatch(self.column):
            cause = "is not a column path such as id, address.city or items[].sku"
            raise InputError(f"column: {self.column[:100]!r} {cause}")
        if self.max_rows is not None and self.max_rows < self.min_rows:
            raise InputError(f"max_rows: must be at least the minimum row count, {self.min_rows}")


class RuleDraft(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Title
    description: Annotated[str, Meta(max_length=2000)] = ""
    executor: Webhook | Check
    targets: NodeIds = ()
    target_patterns: tuple[str, ...] = ()
    triggers: NodeIds = ()
    cron: Annotated[str, Meta(max_length=200)] | None = None
    timezone: Annotated[str, Meta(max_length=64)] = "UTC"
    priority: Annotated[int, Meta(ge=-(10**6), le=10**6)] = 0  # higher runs first
    status: RuleStatus = "active"
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 60
    max_attempts: Annotated[int, Meta(ge=1, le=10)] = 3

    @property
    def executor_type(self) -> ExecutorType:
        return "webhook" if isinstance(self.executor, Webhook) else "data_quality_check"

    def next_firing(self, after: datetime | None = None) -> datetime | None:
        if self.cron is None:
            return None
        return next_firing(self.cron, self.timezone, after or datetime.now(UTC))


class Rule(RuleDraft, frozen=True, kw_only=True):
    id: str


class Action(Struct, frozen=True, kw_only=True):
    """One firing of a rule, for one of its targets."""

    id: str
    rule_id: str
    rule_name: str
    node_id: str
    executor_type: ExecutorType
    priority: int
    status: ActionStatus
    cause: str
    # The rules whose webhooks led, write by write, to this firing.
    chain: tuple[str, ...] = ()
    attempts: int = 0
    detail: str | None = None
    queued_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None


class Outcome(Struct, frozen=True):
    """`passed` and `failed` are answers. An `error` is tried again; what is `refused` is not."""

    result: Literal["passed", "failed", "error", "refused"]
    detail: str
    retry_after_seconds: float | None = None  # from the response's `Retry-After` header
    # True if the receiver certainly did not accept the message. After a timeout it may have.
    is_rejected: bool = False
