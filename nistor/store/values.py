"""Moves property values between the driver's types, structs and JSON."""

import base64
from typing import Any

import msgspec
from neo4j.time import Date, DateTime, Duration

_TIMES: dict[str, Any] = {"datetime": DateTime, "date": Date, "duration": Duration}


def to_struct[T](properties: dict[str, Any], shape: type[T]) -> T:
    native = {k: v.to_native() if isinstance(v, DateTime) else v for k, v in properties.items()}
    return msgspec.convert(native, shape)


def to_json(value: Any) -> Any:
    """No property is a map, so a map can stand for the types that JSON lacks."""
    if isinstance(value, bytes | bytearray):
        return {"bytes": base64.b64encode(value).decode()}
    for tag, kind in _TIMES.items():
        if isinstance(value, kind):
            return {tag: value.iso_format()}
    return [to_json(item) for item in value] if isinstance(value, list) else value


def from_json(value: Any) -> Any:
    """The reverse of `to_json`. Raises ValueError for what Neo4j could not store."""
    match value:
        case {"bytes": str(text)}:
            return base64.b64decode(text, validate=True)
        case {**tagged}:
            for tag, kind in _TIMES.items():
                if isinstance(tagged.get(tag), str):
                    return kind.from_iso_format(tagged[tag])
            raise ValueError("a property holds a map")
        case [*items]:
            if len({type(item) for item in items}) > 1 or any(
                item is None or isinstance(item, list) for item in items
            ):
                raise ValueError("a property holds a list of mixed or nested values")
            return [from_json(item) for item in items]
        case int() if abs(value) >= 2**63:
            raise ValueError("a property holds a number that is too large")
    return value
