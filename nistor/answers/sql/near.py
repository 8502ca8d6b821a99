"""What a name that does not resolve was likely meant to be."""

import difflib
import re
from collections.abc import Iterable

from nistor.model import TableSchema
from nistor.sql.types import leaves

_SHOWN = 5


def near_columns(subject: str, message: str, sql: str, tables: Iterable[TableSchema]) -> list[str]:
    """Paths of the tables' fields or, if none is near, other words of the SQL, such as aliases."""
    written = subject.lower().split(".")
    blamed = re.findall(r"\w+", message.lower().removesuffix(f" in {subject.lower()}"))
    at = next((at for at, word in enumerate(written) if word in blamed[-1:]), len(written) - 1)
    paths = {
        ".".join(parts[:count])
        for table in tables
        for leaf, _ in leaves(table.columns)
        for parts in [leaf.replace("[]", "").split(".")]
        for count in range(1, len(parts) + 1)
    }
    spelled = {path.lower(): path for path in paths}
    words = set(difflib.get_close_matches(written[at], {p.rpartition(".")[2] for p in spelled}, 10))
    # The rest of the path is kept where it fits behind the word that is put right.
    found = [
        spelled.get(".".join([path, *written[at + 1 :]]), spelled[path])
        for path in sorted(spelled)
        if path.rpartition(".")[2] in words
    ]
    found.sort(
        key=lambda path: -difflib.SequenceMatcher(None, path.lower(), subject.lower()).ratio()
    )
    others = {word for word in re.findall(r"\w+", sql) if word.lower() != written[at]}
    return found[:_SHOWN] or difflib.get_close_matches(written[at], sorted(others), _SHOWN, 0.8)
