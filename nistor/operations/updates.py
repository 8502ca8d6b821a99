"""Partial updates of a stored record, with optimistic concurrency control for each field."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from nistor.errors import EditConflictError, InputError
from nistor.formats.validation import describe_validation_error


def merge_fields[T: Struct](record: T, fields: Mapping[str, Any]) -> T:
    """Return `record` with the JSON values in `fields`. Raise InputError for an invalid value."""
    try:
        return msgspec.convert(msgspec.to_builtins(record) | fields, type(record))
    except msgspec.ValidationError as error:
        raise InputError(describe_validation_error(str(error))) from None


def check_expected_fields[T: Struct](stored: T, updated: T, expected: Mapping[str, Any]) -> None:
    """Raise EditConflictError if a field of `stored` no longer has its value in `expected`.

    A field that `updated` sets to its stored value is no conflict, so a request can be repeated.
    """
    if unknown := sorted(expected.keys() - stored.__struct_fields__):
        raise InputError(f"expected: unknown field {unknown[0]!r}")
    original = merge_fields(stored, expected)
    conflicts = {
        name: getattr(stored, name)
        for name in expected
        if getattr(stored, name) not in (getattr(original, name), getattr(updated, name))
    }
    if conflicts:
        raise EditConflictError(conflicts)
