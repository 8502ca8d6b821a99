"""SQL that is put together from several places, and that a template may give in several ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from nistor.model import Field, Flaw, Script, Span, Use
from nistor.sources.lookml.syntax import Node

MAX_ARMS = 32
MAX_CHARACTERS = 1_000_000


class Text(NamedTuple):
    text: str
    file: str
    line: int


class Variable(NamedTuple):
    """A mark for a name that has no value."""

    name: str


class Sql:
    """A `str` among its parts is punctuation, with no place. A use or a flaw marks its line."""

    __slots__ = ("aliases", "arms", "is_choice", "parts", "size")

    def __init__(self, *parts: Part, aliases: Iterable[str] = (), is_choice: bool = False) -> None:
        inner = [part for part in parts if isinstance(part, Sql)]
        self.parts, self.is_choice = parts, is_choice
        # The views of the explore that it reads.
        self.aliases: frozenset[str] = frozenset(aliases).union(*(part.aliases for part in inner))
        # How many renderings it takes to show every branch once.
        arms = [part.arms for part in inner]
        self.arms: int = sum(arms) if is_choice else max(arms, default=1)
        own = sum(len(part.text) if isinstance(part, Text) else 1 for part in parts)
        self.size: int = own + sum(part.size for part in inner)

    def arm(self, number: int) -> Iterator[str | Text | Use | Flaw | Variable]:
        number %= self.arms
        for part in self.parts:
            if not isinstance(part, Sql):
                yield part
            elif not self.is_choice:
                yield from part.arm(number)
            elif 0 <= (number := number - part.arms) + part.arms < part.arms:
                yield from part.arm(number + part.arms)


Part = str | Text | Use | Flaw | Variable | Sql


def choice(branches: list[Sql]) -> Sql:
    return Sql(*branches, is_choice=True)


def listed(parts: Iterable[Part], separator: str) -> Sql:
    return Sql(*[each for part in parts for each in (separator, part)][1:])


def at(node: Node | Text, text: str) -> Text:
    return Text(text, node.file, node.line)


def into(template: str, inner: Part) -> Sql:
    before, _, after = template.partition("{}")
    return Sql(before, inner, after)


def remark(*settings: str) -> str:
    """A comment with settings that are not written out as SQL, so that an edit of one shows."""
    text = re.sub(r"\*/|[\s{}]+", " ", " ".join(settings)).strip()
    return text and f" /* {text} */"


def all_of(conditions: list[Sql], place: Node) -> Sql:
    joined = listed((Sql("(", each, ")") for each in conditions), " AND\n")
    return joined if conditions else Sql(at(place, "TRUE"))


def bounded(sql: Sql, place: Node) -> Sql:
    """Fields that each name another twice can double their SQL without end."""
    if sql.size <= MAX_CHARACTERS and sql.arms <= MAX_ARMS:
        return sql
    limits = f"{MAX_CHARACTERS:,} characters or {MAX_ARMS} Liquid branches"
    flaw = Flaw("limit_exceeded", f"the SQL of {place.value} has more than {limits}")
    return Sql(at(place, "(SELECT NULL)"), flaw)


class Selected(NamedTuple):
    name: str
    place: Node
    sql: Sql
    source: Sql  # its FROM clause


class ScriptWriter:
    """Writes fields as one SELECT for each FROM clause, and remembers where each line is from."""

    def __init__(self, home: Node) -> None:
        self._home = home
        self._lines = [""]
        self._origins: list[tuple[str, int] | None] = [None]
        self._missing = Counter[str]()

    def script(self, script: Script, selected: Iterable[Selected]) -> Script:
        groups: dict[Sql, list[Selected]] = defaultdict(list)
        for each in selected:
            groups[each.source].append(each)
        fields: list[Field] = []
        for source, members in groups.items():
            for number in range(source.arms):
                fields += self._select(members, source, number)
        files, origins, last = {self._home.file: 0}, [], (self._home.file, self._home.line)
        for origin in self._origins:
            last = origin or last
            origins.append((files.setdefault(last[0], len(files)), last[1]))
        return replace(
            script,
            sql="\n".join(self._lines),
            file=self._home.file,
            verbatim=False,
            includes=tuple(files)[1:],
            missing_variables=dict(self._missing),
            fields=tuple(fields),
            by_field=True,
            origins=tuple(origins),
        )

    def _select(self, members: list[Selected], source: Sql, number: int) -> Iterator[Field]:
        self._write([at(self._home, "SELECT")])
        items = []
        for each in members:
            # Under a later FROM, the arm that the same conditions would choose.
            for arm in [number] if number else range(each.sql.arms):
                alias = f"{each.name}__arm{arm}" if arm else each.name
                span, uses, flaws = self._write([*each.sql.arm(arm), f" AS `{alias}`,"], each.place)
                other = alias if arm else None
                items.append(Field(each.name, span[0], uses, flaws, span, alias=other))
        span, uses, flaws = self._write([*source.arm(number), ";"])
        for item in items:
            yield replace(item, source=span, uses=item.uses + uses, flaws=item.flaws + flaws)

    def _write(
        self, parts: list[str | Text | Use | Flaw | Variable], place: Node | None = None
    ) -> tuple[Span, tuple[Use, ...], tuple[Flaw, ...]]:
        lines, origins = self._lines, self._origins
        first = len(lines)
        uses: dict[tuple[str, str], Use] = {}
        flaws = []
        for part in parts:
            if isinstance(part, Use):
                uses.setdefault((part.asset, part.field), replace(part, line=len(lines)))
            elif isinstance(part, Flaw):
                flaws.append(replace(part, line=len(lines)))
            elif isinstance(part, Variable):
                self._missing[part.name] += 1
            else:
                self._append(part)
        if place and not origins[first - 1]:
            origins[first - 1] = (place.file, place.line)
        lines.append("")
        origins.append(None)
        return (first, len(lines) - 1), tuple(uses.values()), tuple(flaws)

    def _append(self, part: str | Text) -> None:
        lines, origins = self._lines, self._origins
        text = part if isinstance(part, str) else part.text
        for count, piece in enumerate(text.split("\n")):
            if count and lines[-1].strip():
                lines.append("")
                origins.append(None)
            lines[-1] += piece if lines[-1] else piece.lstrip()
            if origins[-1] is None and isinstance(part, Text) and piece.strip():
                origins[-1] = (part.file, part.line + count)
