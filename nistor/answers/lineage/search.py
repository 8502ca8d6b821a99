"""Finds assets, columns and routines by words in their names."""

from msgspec import Struct

from nistor.compiler import directory
from nistor.compiler.directory import RoutineUse
from nistor.store.database import Generation

# Of assets, and again of columns. Past it the words are too common to rank every match.
MAX_CANDIDATES = 10_000
_MAX_COLUMN_WORDS = 8  # each costs a query
_MAX_ROUTINES = 20
_MAX_CALLERS = 20


class Hit(Struct, frozen=True, gc=False):
    id: str
    type: str
    name: str
    column_name: str | None = None


class RoutineHit(Struct, frozen=True):
    name: str
    file: str | None
    callers: list[str]  # the first few
    caller_count: int


class SearchPage(Struct, frozen=True):
    nodes: list[Hit]
    next_offset: int | None
    truncated: bool
    generation: int
    # Functions and procedures, which are no nodes. Only the first page has them.
    routines: list[RoutineHit] = []


def search(graph: Generation, text: str, limit: int = 50, offset: int = 0) -> SearchPage:
    """Assets come first, then columns. Every word must occur; with none, all assets are listed."""
    text = text.replace("`", "").strip().lower()
    words = list(dict.fromkeys(text.split()))
    if words:
        rows, truncated = _matches(graph, text, words, enough=offset + limit + 1)
        rows = rows[offset : offset + limit + 1]
    else:
        rows, truncated = graph.value("read/list_assets", offset=offset, limit=limit + 1), False
    following = offset + limit if len(rows) > limit else None
    routines = _routines(graph, words) if words and not offset else []
    return SearchPage(
        [Hit(*row) for row in rows[:limit]],
        following,
        truncated or len(routines) > _MAX_ROUTINES,
        graph.number,
        [
            RoutineHit(r.name, r.file, r.callers[:_MAX_CALLERS], len(r.callers))
            for r in routines[:_MAX_ROUTINES]
        ],
    )


def _routines(graph: Generation, words: list[str]) -> list[RoutineUse]:
    names = [word.removesuffix(")").removesuffix("(") for word in words]
    found = (r for r in directory.routines(graph) if all(n in r.name.lower() for n in names))
    return sorted(found, key=lambda routine: len(routine.name))


def _dotted(text: str) -> str:
    """As people write a column: `orders.items.sku` for `orders#items[].sku`."""
    return text.lower().replace("[]", "").replace("#", ".")


def _matches(
    graph: Generation, text: str, words: list[str], enough: int
) -> tuple[list[list[str]], bool]:
    longest = max(words, key=len)
    assets = graph.value(
        "read/search_assets", longest=longest, text=text, words=words, candidates=MAX_CANDIDATES
    )
    words = [_dotted(word) or word for word in words]
    truncated = len(assets) == MAX_CANDIDATES
    columns: dict[tuple[str, str], list[str]] = {}
    sought = words if len(assets) < enough else []
    truncated |= len(sought) > _MAX_COLUMN_WORDS
    for word in sought[:_MAX_COLUMN_WORDS]:
        last = word.rpartition(".")[2] or word.strip(".").rpartition(".")[2] or word
        rows = graph.value("read/search_columns", word=last, words=words, candidates=MAX_CANDIDATES)
        truncated |= len(rows) == MAX_CANDIDATES
        columns |= {(row[0], row[3]): row for row in rows}

    def rank(key: tuple[str, str]) -> tuple[bool, str, str]:
        whole = _dotted(".".join(key))
        return not any(f".{whole}".endswith(f".{word}") for word in words), *key

    return [*assets, *(columns[key] for key in sorted(columns, key=rank))], truncated
