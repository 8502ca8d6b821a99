"""The fields that a schema file lists, with those that it includes from other files."""

import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from nistor.errors import SourceError
from nistor.sources.common.files import MAX_VALUES, Tagged, read_cached_yaml, read_inside
from nistor.workspace.files import FileError, join, parse_json

Field = dict[str, Any]

_MAX_DEPTH = 60


class Missing:
    """Stands for what an include would bring from outside the workspace."""

    def __init__(self, what: str, line: int) -> None:
        self.what, self.line = what, line


class Fields:
    """`file_of` gives the schema file of a table, for the tags that name one."""

    def __init__(self, root: Path, file_of: Callable[[str], str | None]) -> None:
        self._root, self._file_of = root, file_of
        self._documents: dict[str, Any] = {}
        self._open: list[str] = []
        self._steps = 0

    @property
    def files(self) -> set[str]:
        """All that were read so far."""
        return set(self._documents)

    def of(self, file: str) -> list[Field] | Missing:
        """Raises FileError. A record whose fields are not all known has no type."""
        self._steps = 0
        try:
            return self._plain(_listed(self._document(file)), 0)
        except TypeError, AttributeError, KeyError, RecursionError:
            raise FileError(f"{file}: not a list of fields, each with a name and a type") from None

    def _plain(self, fields: Any, depth: int) -> list[Field] | Missing:
        if isinstance(fields, Missing):
            return fields
        if not isinstance(fields, list) or depth > _MAX_DEPTH:
            raise TypeError
        plain = []
        for field in fields:
            self._step()
            if isinstance(field, Missing):
                return field
            known = {key: v for key, v in field.items() if not isinstance(v, Missing)}
            if isinstance(inner := self._plain(field.get("fields") or [], depth + 1), Missing):
                known, inner = known | {"type": None}, []
            mode = str(known.get("mode") or "").upper()
            plain.append(known | {"name": _name(field), "mode": mode, "fields": inner})
        return plain

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_VALUES:
            raise FileError(f"its includes make more than {MAX_VALUES:,} values", "limit_exceeded")

    def _document(self, file: str) -> Any:
        if file in self._open:
            raise FileError(f"{file} includes itself")
        if file not in self._documents:
            self._open.append(file)
            try:
                self._documents[file] = self._resolved(self._parsed(file))
            finally:
                self._open.pop()
        return self._documents[file]

    def _parsed(self, file: str) -> Any:
        if not file.lower().endswith(".json"):
            return read_cached_yaml(self._root, file)
        text = read_inside(self._root, file)
        try:
            return parse_json(text, file, object)
        except SourceError as error:
            found = re.match(r":(\d+): (.*)", str(error).removeprefix(file))
            cause, line = (f"{file}: {found[2]}", int(found[1])) if found else (str(error), None)
            raise FileError(cause, line=line) from None

    def _resolved(self, value: Any) -> Any:
        self._step()
        if isinstance(value, list):
            return [self._resolved(item) for item in value]
        if isinstance(value, dict):
            # A description decides no column, and is most of what files include.
            return {k: self._resolved(v) for k, v in value.items() if k != "description"}
        if not isinstance(value, Tagged):
            return value
        try:
            return self._expanded(value.tag, self._resolved(value.value), value.line)
        except FileError as error:
            raise FileError(str(error), error.code, value.line) from None

    def _expanded(self, tag: str, given: Any, line: int) -> Any:
        match tag:
            case "flatten-lists":
                return list(self._flattened(given))
            case "include":
                options = given if isinstance(given, dict) else {"file": given}
                return _picked(self._included(options, line), options.get("jmespath"), line)
            case "include-field":
                return _one_field(self._included(given, line), given)
            case "include-fields":
                return _some_fields(self._included(given, line), given)
            case "include-field-description":
                return ""
        return Missing(f"the tag !{tag}", line)

    def _flattened(self, items: list[Any]) -> Iterator[Any]:
        for item in items:
            for each in item if isinstance(item, list) else [item]:
                self._step()
                yield each

    def _included(self, options: Field, line: int) -> Any:
        """A path starts from the repository's root, which may be any folder above the file."""
        if name := options.get("file"):
            folders = map(str, PurePosixPath(self._open[-1]).parents)
            paths = [join(folder, name.lstrip("/")) for folder in folders]
            file = next((p for p in reversed(paths) if posixpath.lexists(self._root / p)), None)
        else:
            file = self._file_of(name := options["table"])
        return self._document(file) if file else Missing(name, line)


def _name(field: Field) -> str:
    if not isinstance(name := field.get("name"), str) or not name:
        cause = "a field has no name" if not name else f"put the name `{name}` in quotes"
        raise FileError(cause)
    return name


def _listed(document: Any) -> Any:
    """A bare list, `{"fields": ...}` or a whole table."""
    if isinstance(document, dict):
        return _listed(document["schema"]) if "schema" in document else document["fields"]
    return document


def _picked(document: Any, path: str | None, line: int) -> Any:
    for key in path.split(".") if path else ():
        if not isinstance(document, dict) or key not in document:
            return Missing(f"the expression {path}", line)
        document = document[key]
    return document


def _field(fields: Any, path: str) -> Field | Missing:
    name, _, rest = path.partition(".")
    if isinstance(fields, Missing):
        return fields
    for field in fields:
        if isinstance(field, dict) and field.get("name") == name:
            return _field(field.get("fields") or [], rest) if rest else field
    if missing := next((field for field in fields if isinstance(field, Missing)), None):
        return missing
    raise FileError(f"it includes the field `{name}`, which that schema lacks")


def _one_field(document: Any, options: Field) -> Field:
    found = _field(_listed(document), options["field"])
    if isinstance(found, Missing):
        found = {"name": options["field"].rpartition(".")[2], "fields": [found]}
        if options.get("new_type") not in (None, "RECORD", "STRUCT"):
            del found["fields"]
    keys = ("name", "type", "mode", "fields")
    field = found | {key: new for key in keys if (new := options.get(f"new_{key}"))}
    parts = (options.get("prepend_fields"), field.get("fields"), options.get("append_fields"))
    lists = (part if isinstance(part, list) else [part] for part in parts if part)
    return field | {"fields": [inner for part in lists for inner in part]}


def _some_fields(document: Any, options: Field) -> list[Field | Missing]:
    fields = _listed(document)
    if parent := options.get("parent_field"):
        found = _field(fields, parent)
        fields = found if isinstance(found, Missing) else found["fields"]
    if names := options.get("field_names"):
        fields = [_one_field(fields, {"field": name}) for name in names]
    if isinstance(fields, Missing):
        return [fields]
    replaced = {field["name"]: field for field in options.get("field_replacements") or ()}
    return [
        field if isinstance(field, Missing) else replaced.get(field["name"], field)
        for field in fields
        if isinstance(field, Missing)
        or field["name"] not in (options.get("exclude_field_names") or ())
    ]
