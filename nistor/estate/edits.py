"""Tells whether an edit of a script, or of a routine that it calls, can change what it writes."""

from functools import cache, lru_cache

from msgspec import Struct

from nistor.estate.estate import Estate
from nistor.estate.steps import Step
from nistor.model import Script, Span
from nistor.sql.fingerprints import Fingerprint, fingerprints, is_same_sql
from nistor.sql.result import RESULT

# The steps of one script come one after another.
_is_same_sql = lru_cache(maxsize=1)(is_same_sql)


class Edit(Struct, frozen=True):
    # The step's own SQL is edited.
    is_own: bool = False
    rows: bool = False
    # The columns that it had before, and whose values may now differ.
    columns: frozenset[str] = frozenset()


class Edits:
    def __init__(self, old: Estate, new: Estate) -> None:
        self._old, self._new = old, new
        self._fingerprints = lru_cache(maxsize=2)(_fingerprints)

    def of(self, was: Script, before: Step, now: Script, after: Step) -> Edit:
        if now.by_field:
            return edit_of_fields(was, now)
        is_reworded = not is_same_script(was, now)
        if not is_reworded and self._old.routines_of(was.id) == self._new.routines_of(now.id):
            return Edit()
        name = RESULT if after.kind == "result" else after.target
        old = self._fingerprints(self._old, was.id).get(name)
        new = self._fingerprints(self._new, now.id).get(name)
        if old is None or new is None:
            # It writes nothing, or its SQL could not be read as far as its output.
            return Edit(is_reworded, rows=is_reworded and after.kind != "result")
        appends, appended = (step.mode in ("modify", "alter") for step in (after, before))
        is_only_step = len(self._new.summaries[now.id].steps) == 1
        is_own = is_reworded and (is_only_step or old != new or before.schema != after.schema)
        changed = old.revalued_in(new)
        columns = frozenset(each.path for each in after.columns if each.path.lower() in changed)
        return Edit(is_own, old.rows != new.rows or appends != appended, columns)


def is_same_script(was: Script, now: Script) -> bool:
    return was.outputs == now.outputs and _is_same_sql(was.sql, now.sql)


def edit_of_fields(was: Script, now: Script) -> Edit:
    old, new = _definitions(was), _definitions(now)
    changed = frozenset(name for name in old.keys() & new.keys() if old[name] != new[name])
    return Edit(old != new, columns=changed)


def _definitions(script: Script) -> dict[str, list[object]]:
    """What each field is, wherever in the files it stands."""

    @cache
    def text(span: Span | None) -> str:
        return " ".join(" ".join(script.sql_lines[span[0] - 1 : span[1]]).split()) if span else ""

    found: dict[str, list[object]] = {}
    for field in script.fields:
        uses = [(use.asset, use.field, use.clause) for use in field.uses if not field.span]
        arm = (text(field.span), text(field.source), field.expression, field.filters, uses)
        found.setdefault(field.name, []).append(arm)
    return found


def _fingerprints(estate: Estate, script_id: str) -> dict[str, Fingerprint]:
    script = estate.scripts[script_id]
    defaults = script.default_project, script.default_dataset
    return fingerprints(script.sql, estate.lookups(script_id), *defaults, script.outputs)
