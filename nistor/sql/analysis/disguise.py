"""Whether a value still shows its inputs in the clear. Only what the SQL proves counts.

TO_HEX(SHA256(email))            hashed
CONCAT('***', RIGHT(phone, 4))   masked
TO_BASE64(CAST(email AS BYTES))  clear, as is whatever a key or a function can undo
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nistor.sql.analysis.values import Scalar, Value
from nistor.sql.result import Form, Input
from nistor.sql.syntax.nodes import Expression, Literal

# As many characters as BigQuery's own masking rules leave.
MAX_SHOWN = 4

_HASHES = frozenset({"FARM_FINGERPRINT", "MD5", "SHA1", "SHA256", "SHA512"})
_MASKS = frozenset({"LEFT", "RIGHT", "SUBSTR", "SUBSTRING", "REGEXP_REPLACE"})
DISGUISES = _HASHES | _MASKS

# Whatever the value, these match all of it, or all but an address's domain. Others, such as \d,
# may match nothing.
_MATCH_ALL = frozenset({".", ".*", ".+", "^.*$", "^.+$", "[^@]", "[^@]+"})
_MATCH_MAILBOX = frozenset({"^[^@]+", "^[^@]*"})
# Where the domain starts is not known, so it is a piece like no other.
_DOMAIN = (0, MAX_SHOWN)


def disguised(
    name: str, result: Scalar, values: Sequence[Value], written: Sequence[Expression]
) -> Scalar:
    """The result of one of the `DISGUISES`, with what it does to its inputs."""
    if name in _HASHES:
        return _in_form(result, "hashed", (0, 0))
    # Pieces of pieces, as of the letters that SPLIT gives, could add up to the whole.
    is_whole = values and isinstance(values[0], Scalar) and values[0].wrappers is not None
    if is_whole and (piece := _piece(name, written[1:])):
        return _in_form(result, "masked", piece)
    return result


def as_one_input(uses: Sequence[Input]) -> Input:
    """All the uses of one column in a value, as one. The use that shows the most decides."""
    if len(uses) == 1 and uses[0].form == "clear":
        return uses[0]
    held = [each for each in uses if each.holds_value]
    first = held[-1] if held else uses[0]
    return Input(first.table, first.path, bool(held), _form(held) if held else "clear")


def _in_form(value: Scalar, form: Form, piece: tuple[int, int]) -> Scalar:
    inputs = (replace(each, form=form, piece=piece) for each in value.inputs)
    return replace(value, inputs=frozenset(inputs))


def _form(held: Iterable[Input]) -> Form:
    shown = [each for each in held if each.form != "hashed"]
    if not shown:
        return "hashed"
    length = sum(length for _, length in {each.piece for each in shown})
    return "masked" if length <= MAX_SHOWN and all(e.form == "masked" for e in shown) else "clear"


def _piece(name: str, arguments: Sequence[Expression]) -> tuple[int, int] | None:
    """The start and length of what is left of the value, if it is short."""
    start: int | None
    match name, arguments, [_integer(each) for each in arguments]:
        case "REGEXP_REPLACE", [Literal(text=pattern), Literal(text=filler)], _:
            is_plain = "\\" not in filler  # \0 would put the match back
            return _DOMAIN if is_plain and pattern in _MATCH_ALL | _MATCH_MAILBOX else None
        case "LEFT", _, [int(length)]:
            start = 1
        case "RIGHT", _, [int(length)]:
            start = -length
        case "SUBSTR" | "SUBSTRING", _, [int(start), int(length)]:
            pass
        case "SUBSTR" | "SUBSTRING", _, [int(start)] if start < 0:
            length = -start
        case _:
            return None
    return (start or 1, length) if 0 <= length <= MAX_SHOWN else None


def _integer(node: Expression) -> int | None:
    match node:
        case Literal(type="INT64", text=text) if text.removeprefix("-").isdecimal():
            return int(text[:20])
    return None
