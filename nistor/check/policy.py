"""Which verdicts stop a merge: `[check]` in nistor.toml, and the flags that adjust it."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, structs

from nistor.errors import InputError
from nistor.impact.verdicts import NodeVerdict

FailOn = Literal["never", "fails", "unknown", "changes"]

PASSED, FAILED, UNSURE = 0, 1, 3


class Waiver(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    # A node's id, the table that it writes or its file. `*` matches anything.
    id: str
    reason: str
    until: date | None = None

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise InputError(f"the waiver for {self.id} needs a reason")


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    fail_on: FailOn = "unknown"
    waivers: tuple[Waiver, ...] = ()

    def waive(self, node: NodeVerdict, other_names: Iterable[str]) -> NodeVerdict:
        names, today = [node.id, *other_names], datetime.now(UTC).date()
        for waiver in self.waivers:
            if (waiver.until or today) >= today and any(fnmatchcase(n, waiver.id) for n in names):
                return structs.replace(node, waiver=waiver.reason)
        return node

    def exit_status(self, nodes: Sequence[NodeVerdict], *, server_away: bool) -> int:
        """An inherited verdict stands or falls with the one that it comes from."""
        found = {node.verdict for node in nodes if not node.waiver and not node.inherited}
        if self.fail_on == "never":
            return PASSED
        if "fails" in found or (self.fail_on == "changes" and "changes" in found):
            return FAILED
        return UNSURE if server_away or ("unknown" in found and self.fail_on != "fails") else PASSED


def read_policy(table: dict[str, Any], fail_on: FailOn | None, waivers: Sequence[str]) -> Policy:
    """Each of `waivers` is `ID=REASON`."""
    if table.get("fail_on", "unknown") not in (choices := get_args(FailOn)):
        cause = f"fail_on cannot be {table['fail_on']!r}; use one of {', '.join(choices)}"
        raise InputError(f"nistor.toml: [check]: {cause}")
    try:
        policy = msgspec.convert(table, Policy)
    except msgspec.ValidationError as error:
        raise InputError(f"nistor.toml: [check]: {error}") from None
    given = (Waiver(*text.partition("=")[::2]) for text in waivers)
    return structs.replace(
        policy, fail_on=fail_on or policy.fail_on, waivers=(*policy.waivers, *given)
    )
