"""Loads the queries in `cypher/`, each known by its path less the extension."""

from functools import cache, lru_cache
from pathlib import Path
from typing import LiteralString, cast

_PACKAGE = Path(__file__).parent.parent
ROOT = _PACKAGE / "_cypher" if (_PACKAGE / "_cypher").is_dir() else _PACKAGE.parent / "cypher"

# Cypher takes no parameter as a walk's bound, so the files hold this one and it is replaced.
_BOUND = "*1..20]"


@cache
def all_queries() -> dict[str, str]:
    return {
        path.relative_to(ROOT).with_suffix("").as_posix(): path.read_text("utf-8")
        for path in sorted(ROOT.rglob("*.cypher"))
    }


@lru_cache(maxsize=2048)
def query(name: str, depth: int | None = None) -> LiteralString:
    """The query's text, with its walk bounded by `depth`, or unbounded.

    `first+second` saves a round trip: each row of the first comes with the second's, or with nulls.
    """
    first, *rest = (all_queries()[each] for each in name.split("+"))
    text = f"CALL () {{\n{first}}}\nOPTIONAL CALL () {{\n{rest[0]}}}\nRETURN *" if rest else first
    bound = "*1..]" if depth is None else f"*1..{int(depth)}]"
    return cast(LiteralString, text.replace(_BOUND, bound))  # type: ignore[redundant-cast]
