"""One state of the warehouse: every script, read against the schemas that the others make.

Each estate is worked out from nothing. A cached summary only stands in for a parse that would give
the same result, so a chain of edits gives the same estate as one fresh start.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

import msgspec
from msgspec import structs

from nistor.estate import order
from nistor.estate.digest import digest, encode
from nistor.estate.reports import Inventory
from nistor.estate.schemas import Lookups, Packed, Registry
from nistor.estate.summary import Detail, Outline, Summary, summarise, text_digest
from nistor.model import Routine, Script, TableSchema

# Scripts in a cycle see one more turn of it in each round.
MAX_ROUNDS = 6

ParseCache = Mapping[str, Sequence[Summary]]
_Read = tuple[Summary, bytes]  # with its packed `Detail`
# Does the work on each share of some scripts, as on several cores.
Spread = Callable[[Callable[[Sequence[str]], list[_Read]], Sequence[str]], list[list[_Read]]]

_decoder = msgspec.msgpack.Decoder(Detail)


class Estate:
    """Where two scripts define one thing, the first wins. An edit gives a new estate."""

    def __init__(
        self,
        inventory: Inventory,
        cache: ParseCache | None = None,
        details: dict[str, bytes] | None = None,
        *,
        spread: Spread | None = None,
    ) -> None:
        """Estates may share `details`, which holds each `Detail` by its digest."""
        self.inventory = inventory
        self.assets, self.scripts = inventory.assets, inventory.scripts
        self.registry = _declared(inventory)
        scripts = self.scripts.values()
        self.summaries: dict[str, Summary] = {}
        # Every summary that was used, for the next estate.
        self.cache: dict[str, list[Summary]] = {script.id: [] for script in scripts}
        self.parsed: set[str] = set()
        self._rank = {script.id: rank for rank, script in enumerate(scripts)}
        self._by_rank = list(self.scripts)
        self.details = {} if details is None else details
        self._known = {script.id: _still_valid(script, cache or {}) for script in scripts}
        self._hints = {
            script.id: known[0].hints if (known := self._known[script.id]) else order.guess(script)
            for script in scripts
        }
        if spread:
            self._parse_ahead(spread)
        self._settle()

    def with_scripts(self, scripts: Iterable[Script]) -> Estate:
        """These in place of its own. Only what they change is parsed."""
        by_id = {script.id: script for script in scripts}
        return Estate(structs.replace(self.inventory, scripts=by_id), self.cache, self.details)

    def schema(self, table: str, seen_by: str | None = None) -> TableSchema | None:
        """The final one, or the one that a script starts from."""
        packed = self.registry.table(table, self._rank.get(seen_by or ""))
        return packed.unpack() if packed else None

    def outlines(self, scripts: Iterable[str] | None = None) -> Iterator[tuple[Script, Outline]]:
        """Every step of these scripts, or of all."""
        for script in self.scripts if scripts is None else scripts:
            for step in self.summaries[script].steps:
                yield self.scripts[script], step

    def detail(self, script: str) -> Detail:
        summary = self.summaries[script]
        if summary.detail not in self.details:
            self._parse(script)
        detail = _unpack(self.details[summary.detail])
        schema = _only_schema(summary)
        return _with_schema(detail, schema.unpack()) if schema else detail

    def maker(self, table: str) -> str | None:
        """The script that decides the table's schema."""
        rank = self.registry.maker(table)
        return None if rank is None else self._by_rank[rank]

    def routines_of(self, script: str) -> tuple[Routine, ...]:
        """The routines from outside the script that it calls."""
        lookups = self.lookups(script)
        return tuple(filter(None, map(lookups.routine, sorted(self.summaries[script].routines))))

    def meant_by(self, script: str) -> dict[str, str]:
        """The id behind each table name of the script that is not an id itself."""
        found = (
            (name, self.registry.names.canonical(name)) for name in self.summaries[script].tables
        )
        return {name: table for name, table in sorted(found) if name != table}

    def _parse_ahead(self, spread: Spread) -> None:
        """Fills the cache, many scripts at a time. What it gets wrong is only parsed again."""
        for wave in order.waves(self._hints):
            shares = spread(lambda scripts: list(map(self._read, scripts)), wave)
            for script, read in zip(wave, chain.from_iterable(shares), strict=True):
                self._known[script].append(summary := self._keep(script, *read))
                self._adopt(script, summary)
        self.summaries = {}
        self.registry = _declared(self.inventory)

    def _settle(self) -> None:
        for script in order.upstream_first(self._hints):
            self._adopt(script, self._summary(script))
        for _ in range(MAX_ROUNDS):
            if all(map(self._is_current, self.scripts)):
                return
            for script in order.upstream_first(self._true_hints()):
                if not self._is_current(script):
                    self._adopt(script, self._summary(script))
        # Schemas that grow round a cycle stay as they are now, and their readers see them so.
        for script in self.scripts:
            if not self._is_current(script):
                self.summaries[script] = self._summary(script)

    def _true_hints(self) -> dict[str, order.Hints]:
        hints = {}
        for script in self.scripts:
            summary = self.summaries[script]
            makes = [step.target for step in summary.steps if step.schema]
            makes += [routine.name for routine in summary.defines]
            hints[script] = order.Hints(tuple(makes), (*summary.tables, *summary.routines))
        return hints

    def lookups(self, script: str) -> Lookups:
        """The schemas and routines as the script sees them."""
        return Lookups(self.registry, self._rank[script])

    def _is_current(self, script: str) -> bool:
        summary = self.summaries[script]
        return self.lookups(script).still_give(summary.tables, summary.routines)

    def _summary(self, script: str) -> Summary:
        for summary in self._known[script]:
            if self.lookups(script).still_give(summary.tables, summary.routines):
                break
        else:
            summary = self._parse(script)
            self._known[script].append(summary)
        if not any(summary is used for used in self.cache[script]):
            self.cache[script].append(summary)
        return summary

    def _parse(self, script: str) -> Summary:
        return self._keep(script, *self._read(script))

    def _read(self, script: str) -> _Read:
        summary, detail = summarise(self.scripts[script], self._hints[script], self.lookups(script))
        schema = _only_schema(summary)
        data = encode(_with_schema(detail, None) if schema else detail)
        key = digest(data + (schema.digest.encode() if schema else b""))
        return structs.replace(summary, detail=key), zlib.compress(data, 1)

    def _keep(self, script: str, summary: Summary, detail: bytes) -> Summary:
        self.details[summary.detail] = detail
        self.parsed.add(script)
        return summary

    def _adopt(self, script: str, summary: Summary) -> None:
        self.summaries[script] = summary
        yields = script in self.inventory.yielding
        tables = [
            (step.target, "create" if yields else step.mode, step.schema)
            for step in summary.steps
            if step.schema and step.kind != "result"
        ]
        self.registry.names.any_case_datasets.update(map(str.lower, summary.any_case_datasets))
        self.registry.claim(self._rank[script], tables, summary.defines)


def _declared(inventory: Inventory) -> Registry:
    assets, routines = inventory.assets.values(), inventory.routines.values()
    return Registry(assets, routines, inventory.made_elsewhere.items())


def _still_valid(script: Script, cache: ParseCache) -> list[Summary]:
    if script.id not in cache:
        return []
    text = text_digest(script)
    return [summary for summary in cache[script.id] if summary.text == text]


def _only_schema(summary: Summary) -> Packed | None:
    """That of a script with one step. Its detail is stored without a second copy."""
    return summary.steps[0].schema if len(summary.steps) == 1 else None


def _with_schema(detail: Detail, schema: TableSchema | None) -> Detail:
    return Detail((structs.replace(detail.steps[0], schema=schema),), detail.named)


@lru_cache(maxsize=64)
def _unpack(data: bytes) -> Detail:
    return _decoder.decode(zlib.decompress(data))
