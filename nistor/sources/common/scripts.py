"""Joins the pieces of SQL that a tool runs for one step into one script."""

from collections.abc import Iterable

from msgspec.structs import replace

from nistor.model import Output

Piece = tuple[str, Output | None]
KEY_CHECK = "ASSERT EXISTS (SELECT STRUCT("


def key_check(rows: str, keys: Iterable[str]) -> list[Piece]:
    """A build fails without the columns that it is told to partition, cluster or merge by.

    `rows` is a quoted table, or a query in parentheses.
    """
    listed = ", ".join(dict.fromkeys(filter(None, keys)))
    sql = f"-- The keys in its configuration\n{KEY_CHECK}{listed}) FROM {rows})"
    return [(sql, None)] if listed else []


def join_pieces(pieces: Iterable[Piece]) -> tuple[str, tuple[Output, ...]]:
    """The text, and each piece's output with the line that the piece starts on."""
    texts: list[str] = []
    outputs: list[Output] = []
    line = 1
    for sql, output in pieces:
        text = sql.replace("\r\n", "\n").replace("\r", "\n").strip().rstrip(";").rstrip()
        if not text:
            continue
        if output:
            outputs.append(replace(output, line=line))
        # On a line of its own, since the piece may end in a comment.
        texts.append(f"{text}\n;\n")
        line += text.count("\n") + 2
    return "".join(texts), tuple(outputs)
