"""Tables whose names are incomplete, filled in later or known to nobody."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from nistor import ids
from nistor.check.changes import ChangedAsset
from nistor.check.loose_names import PLACEHOLDER, templated_names
from nistor.check.other_files import Losses
from nistor.check.placeholder_tables import PlaceholderTables
from nistor.check.states import State
from nistor.estate.estate import Estate
from nistor.estate.snapshot import Snapshot
from nistor.estate.steps import is_gap
from nistor.estate.summary import Outline
from nistor.impact.blind_spots import BlindSpot
from nistor.impact.verdicts import Evidence
from nistor.model import Script
from nistor.sql.library.tables import well_known
from nistor.sql.result import UNREADABLE
from nistor.sql.syntax.placeholders import is_anonymous
from nistor.workspace.templates.variables import QUOTED

# A project's number, or a stand-in such as `PROJECT_ID`: real ids are in lower case.
_ANY_PROJECT = re.compile(r"^[A-Z\d_]+\.(?=.*\.)")
# The end of a name that begins elsewhere, as in `|| '.d.t'`.
_AFTER_QUOTE = re.compile(r"""(?:[}'"]|%s)\.(\w+(?:\.\w+)?)""")
_CTE = r"(?i)(?:\bwith|\brecursive|,)(?:\s|--.*)*+{}\s+as\s*\("
_BY_POSITION = ("INSERT", "UNION", "INTERSECT", "EXCEPT")
_QUOTED = re.compile(rf"`[^`\n]*`|\#\{{|{QUOTED}")
_ALIAS = re.compile(r"(?<=\b[Aa][Ss]\s)\s*\w+(?=\s*,|\s+(?i:from)\b)")
_REPLACE = re.compile(r"\breplace\s*\(", re.IGNORECASE)
_STAR = re.compile(r"(?:select|distinct|[,.])\s*\*", re.IGNORECASE)


def possible_readers(estate: Estate, losses: Losses) -> Iterator[tuple[str, Evidence]]:
    """SQL that may use what a table loses, under a name that is not the table's id."""
    uses = _Uses(estate, losses)
    # What a template writes may be any table that fits, and so any reader's.
    templated = {table for table in losses if "{" in table and not is_anonymous(table)}
    for script, step in estate.outlines() if losses else ():
        for table in sorted(templated - {*step.reads, step.target}):
            known = (name for name in step.reads if estate.registry.table(name))
            name = next((name for name in known if _fits(table, name)), None)
            if name and uses.may_use(script, step, table):
                message = f"it names {name}, which may be {table}"
                yield step.node, Evidence.at_table(script, message, name)
        is_unread = any(is_gap(found.code) for found in step.diagnostics)
        is_vague = is_unread or any("{" in table for table in (*step.reads, step.target))
        is_vague = is_vague or any(map(well_known, step.reads))
        if not (is_vague or any(found.code == "unknown_table" for found in step.diagnostics)):
            continue
        names, tables = _vague_names(estate, script, step), PlaceholderTables(estate, script)
        for table in sorted(losses.keys() - {*step.reads, step.target}):
            for name in (name for name in names if _may_be(name, table)):
                # A template can bring in any column, so there the table's own name is enough.
                is_named = is_unread and name.rpartition(".")[2] == table.rpartition(".")[2]
                if is_named or uses.would_use(script, step, table, name, tables):
                    message = f"it names {name}, which may be {table}"
                    yield step.node, Evidence.at_table(script, message, name)
                    break


def _vague_names(estate: Estate, script: Script, step: Outline) -> list[str]:
    tables = (*step.reads, *([step.target] if step.mode == "modify" else []))
    names = [table for table in tables if ids.is_table(table) and not estate.registry.table(table)]
    if step.mode == "alter" and "{" in step.target:
        names.append(step.target)  # the schema that ALTER gives it does not tell which it is
    is_parsed = not any(found.code in UNREADABLE for found in step.diagnostics)
    return [*names, *_spelled_names(script.sql, is_parsed)]


@lru_cache(maxsize=2048)
def _spelled_names(sql: str, is_parsed: bool) -> tuple[str, ...]:
    names, sql = templated_names(sql, unparsed=not is_parsed), sql.replace("`", "")
    tables = (name for name in names if not re.search(_CTE.format(re.escape(name)), sql))
    return (*tables, *_AFTER_QUOTE.findall(sql))


def _may_be(name: str, table: str) -> bool:
    """Either may lack its first parts, hold a placeholder or give its project by number."""
    return _fits(name, table) or _fits(table, name)


def _fits(name: str, table: str) -> bool:
    return fnmatchcase(f".{table}", _pattern(name))


@lru_cache(maxsize=8192)
def _pattern(name: str) -> str:
    return "*." + "*".join(map(glob.escape, PLACEHOLDER.split(_ANY_PROJECT.sub("", name))))


def _is_any_table(name: str) -> bool:
    """A version, as in `{table}_v1`, is no name."""
    own = PLACEHOLDER.sub("{}", name).rpartition(".")[2]
    return re.fullmatch(r"[{}_]*(?:(?<=\})_v\d+)?", own) is not None


class _Uses:
    """Whether SQL would use what a table loses, if it read that table."""

    def __init__(self, estate: Estate, losses: Losses) -> None:
        self._estate, self._losses = estate, losses

    def would_use(
        self, script: Script, step: Outline, table: str, name: str, tables: PlaceholderTables
    ) -> bool:
        """If it reads the table under that name."""
        lost = self._losses[table]
        if self._are_named(table, tables.handed_words) and not tables.fails_handed(table, lost):
            return True
        if lost is None or not _is_any_table(name):
            return self.may_use(script, step, table) and not tables.cannot_be(name, table, lost)
        # The text is quick to search, and the engine then tells whose column a word is.
        if not self._would_miss(script, step, table, _words(script.sql), set()):
            return False
        named = tables.named_in(name)
        is_missed = named is None or self._would_miss(script, step, table, named, set())
        return is_missed and not tables.cannot_be(name, table, lost)

    def may_use(self, script: Script, step: Outline, table: str) -> bool:
        """Whether it takes a whole row, or names one of the columns."""
        is_written = step.mode == "modify" and step.kind == "table"
        if self._losses[table] is None or step.starred or is_written:
            return True
        return self._are_named(table, _words(script.sql)) or bool(_STAR.search(script.sql))

    def _would_miss(
        self, script: Script, step: Outline, table: str, words: frozenset[str], seen: set[str]
    ) -> bool:
        """For SQL that may read any table at all, a `*` alone is no use, or no drop would pass.

        It is one if its columns go by position, or on to something that would miss them.
        `words` are those of this SQL, and of any that passed the columns on to it.
        """
        if self._are_named(table, words):
            return True
        if step.target in seen:
            return False
        is_open = any(map(is_anonymous, step.starred)) or is_anonymous(step.target)
        if is_open and _is_by_position(self._estate, script):
            return True
        seen.add(step.target)
        if not step.starred:
            return False
        if step.target in self._read_without_sql:
            return True
        return any(
            self._would_miss(reader, each, table, words | _words(reader.sql), seen)
            for reader, each in self._readers.get(step.target, ())
        )

    def _are_named(self, table: str, words: frozenset[str]) -> bool:
        """A field is reached through the structs around it, so SQL names those too."""
        return any(words.issuperset(path.split(".")) for path in self._losses[table] or ())

    @cached_property
    def _readers(self) -> dict[str, list[tuple[Script, Outline]]]:
        found = defaultdict(list)
        for script, step in self._estate.outlines():
            for table in step.reads:
                found[table].append((script, step))
        return found

    @cached_property
    def _read_without_sql(self) -> set[str]:
        return {table for asset in self._estate.assets.values() for table in asset.upstream}


@lru_cache(maxsize=256)
def _words(sql: str) -> frozenset[str]:
    """Those that may name a column. Those in strings count, as they may be run."""
    code = _QUOTED.sub(lambda found: " " if found["comment"] else found[0], sql)
    # After AS a word gives a name, but in `* REPLACE` it must be a column's already.
    code = code if _REPLACE.search(code) else _ALIAS.sub(" ", code)
    return frozenset(re.findall(r"(?<![\w@])\w++(?!\()", code.lower()))


def _is_by_position(estate: Estate, script: Script) -> bool:
    if _words(script.sql).isdisjoint(map(str.lower, (*_BY_POSITION, "MERGE"))):
        return False
    doubts = (use for each in estate.detail(script.id).steps for use in each.unchecked)
    # A doubt with a rule is about one column's type, and not about how the columns line up.
    return any(use.operation.startswith(_BY_POSITION) and not use.rule for use in doubts)


def undescribed_tables(before: State, after: State) -> list[BlindSpot]:
    """Those that it starts to read and that nothing describes: new in production, or misspelt."""
    estate, spots = after.estate, []
    # The second definition of a view reads tables that are no nodes.
    earlier = {table for _, step in before.estate.outlines() for table in step.reads}
    for script, step in estate.outlines():
        if not any(found.code == "unknown_table" for found in step.diagnostics):
            continue
        for table in step.reads:
            is_known = table in after.estate.assets or estate.registry.table(table)
            if not (is_known or table in before.plan.nodes or table in earlier):
                message = f"nothing describes {table}, so its name and columns were not checked"
                line = Evidence.at_table(script, message, table).line if script.verbatim else None
                spots.append(
                    BlindSpot("unknown_table", message, step.node, file=script.file, line=line)
                )
    return spots


def unknown_to_server(
    changes: Iterable[ChangedAsset], before: State, outside: Snapshot
) -> list[BlindSpot]:
    """Those that it alters and the server has never seen, as when they are a sandbox's."""
    if outside.generation is None:
        return []
    known = set(outside.tables)
    message = "the server does not know it, so no consumer outside the workspace was checked"
    return [
        BlindSpot("unknown_table", message, asset.id)
        for asset in changes
        if asset.id in before.plan.nodes and known.isdisjoint(ids.names_of(asset.id))
    ]
