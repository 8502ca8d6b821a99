"""`nistor.toml`: its shape, its reader, and the line that a fault is on."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem, or_
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from nistor.errors import InputError
from nistor.text import read_text

Text = Annotated[str, Meta(min_length=1)]
Texts = Annotated[tuple[Text, ...], Meta(min_length=1)]
# A description is the error for a value that does not fit. The value may be a secret.
_NAME = "`{keys}`: may hold only letters, digits, `_` and `-`"
_ADDRESS = "`{key}` must be an http or https address with no password in it"
_VARIABLE = "`{key}` must be the name of an environment variable"
_TYPE = "`{keys}`: may hold only lower-case letters and `_`"
Project = Annotated[str, Meta(pattern=r"^([\w.-]+\.\w+:)?[\w-]+$", description=_NAME)]
Dataset = Annotated[str, Meta(pattern=r"^[\w-]+$", description=_NAME)]
Url = Annotated[str, Meta(pattern=r"^https?://[^/@\s]+(/\S*)?$", description=_ADDRESS)]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description=_VARIABLE)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]

OWNER_LABELS = ("owner", "team")
FILE_NAME = "nistor.toml"
_MAX_BYTES = 10_000_000


Keys = tuple[str | int, ...]


class _Strict(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class SourceConfig(_Strict, frozen=True, kw_only=True, tag_field="kind"):
    """An entry of `[[sources]]`. Each tool adds its own keys, and its `tag` is the `kind`."""

    name: Text | None = None

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class RemoteConfig(SourceConfig, frozen=True, kw_only=True):
    timeout: Seconds = 30  # for one request
    retry_for: Seconds = 60  # for one request with its retries


class GoogleConfig(RemoteConfig, frozen=True, kw_only=True):
    endpoint: Url | None = None
    anonymous: bool = False  # for an emulator
    credentials_env: Variable | None = None


class Destination(_Strict, frozen=True, kw_only=True):
    """Where the rows of a plain SELECT file go. `{name}` in `file` can be used in `table`."""

    file: Text
    table: Text
    kind: Literal["table", "view"] = "table"
    mode: Literal["replace", "append"] = "replace"


class DeclaredAsset(_Strict, frozen=True, kw_only=True):
    id: Text
    type: Annotated[str, Meta(pattern=r"^[a-z][a-z_]*$", description=_TYPE)] | None = None
    name: Text | None = None
    description: str | None = None
    url: Url | None = None
    owners: Text | tuple[Text, ...] = ()
    # Ids, or for each id the columns that are read.
    reads: tuple[Text, ...] | dict[Text, Texts] = ()
    writes: tuple[Text, ...] = ()
    sql: Text | None = None
    primary_key: tuple[Text, ...] = ()
    foreign_keys: dict[Text, Text] = {}
    policy_tags: dict[Text, Text | tuple[Text, ...]] = {}
    labels: dict[Text, str] = {}
    streamed: bool = False


class Config(_Strict, frozen=True, kw_only=True):
    default_project: Project | None = None
    default_dataset: Dataset | None = None
    # Whether to look for local sources too. Unset, only if `sources` is empty.
    discover: bool | None = None
    exclude: tuple[Text, ...] = ()
    sources: tuple[SourceConfig, ...] = ()
    destinations: tuple[Destination, ...] = ()
    assets: tuple[DeclaredAsset, ...] = ()
    owners: dict[Text, Text | tuple[Text, ...]] = {}
    check: dict[str, Any] = {}
    vars: dict[str, Any] = {}
    project_aliases: dict[Project, Project] = {}

    def names_alone(self) -> Config:
        """What says which tables the files mean, without what says which files count."""
        return Config(
            default_project=self.default_project,
            default_dataset=self.default_dataset,
            destinations=self.destinations,
            vars=self.vars,
            project_aliases=self.project_aliases,
        )


_SECTIONS: dict[str, Any] = {"sources": None, "destinations": Destination, "assets": DeclaredAsset}
Kinds = Mapping[str, type[SourceConfig]]


def as_tuple(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    text: str
    config: Config  # less its `assets`, which are read one by one
    assets: tuple[DeclaredAsset | InputError, ...] = ()

    def error(self, cause: str, *keys: str | int) -> InputError:
        """An error at a place such as `"sources", 2, "path"`."""
        return InputError(f"{self.path}:{self.line_of(*keys)}: {cause}")

    def line_of(self, *keys: str | int) -> int:
        return _line_of(self.text, keys)


def read_config(root: Path, kinds: Kinds) -> ConfigFile:
    """`kinds` has the shape of an entry of `[[sources]]`, for each `kind`."""
    path = root / FILE_NAME
    if not path.exists():
        return ConfigFile(path, "", Config())
    text = read_text(path, _MAX_BYTES)
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error), re.DOTALL)
        cause, line = found.groups() if found else (error, len(text.splitlines()))
        raise InputError(f"{path}:{line}: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}:1: nested too deeply") from None
    except ValueError:
        raise InputError(f"{path}: a number is too long") from None

    def converted[T](value: object, shape: type[T], *place: str | int) -> T | InputError:
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            cause, keys = _explain(str(error), data, place, kinds)
            return ConfigFile(path, text, Config()).error(cause, *keys)

    entries = data["assets"] if isinstance(data.get("assets"), list) else []
    sources = GenericAlias(tuple, (reduce(or_, kinds.values()), ...))
    whole: Any = msgspec.defstruct("Config", [("sources", sources, ())], bases=(Config,))
    config: Config | InputError = converted(data | {"assets": []} if entries else data, whole)
    if isinstance(config, InputError):
        raise config
    for alias, project in config.project_aliases.items():
        if project in config.project_aliases:
            cause = f"`{project}` is an alias itself; give the project's own name"
            raise ConfigFile(path, text, config).error(cause, "project_aliases", alias)
    assets = (converted(entry, DeclaredAsset, "assets", i) for i, entry in enumerate(entries))
    return ConfigFile(path, text, config, tuple(assets))


def _explain(message: str, data: dict[str, Any], place: Keys, kinds: Kinds) -> tuple[str, Keys]:
    """Says msgspec's complaint in TOML's words, and gives the keys that lead to the fault."""
    cause, _, where = message.partition(" - at ")
    keys = (*place, *(name or int(i) for name, i in re.findall(r"\.(\w+)|\[(\d+)\]", where)))
    names = [key for key in keys if isinstance(key, str)]
    if keys[:1] + keys[2:] == ("sources", "kind"):
        return f"`kind` must be one of {', '.join(kinds)}", keys
    shape: Any = Config
    table, rest = data, keys
    if len(keys) > 1 and names[0] in _SECTIONS:
        table, rest = data[names[0]][keys[1]], keys[2:]
        kind = str(table.get("kind")) if isinstance(table, dict) else ""
        shape = _SECTIONS[names[0]] or kinds.get(kind)
    if shape and not rest and isinstance(table, dict):
        known = sorted(shape.__struct_fields__)
        tag = shape.__struct_config__.tag_field
        if unknown := [key for key in table if key not in (*known, tag)]:
            near = difflib.get_close_matches(unknown[0].lower(), known, 1)
            hint = f"did you mean `{near[0]}`?" if near else f"the keys here are {', '.join(known)}"
            return f"unknown key `{unknown[0]}`; {hint}", (*keys, unknown[0])
    if shape and rest and (form := _form(shape, table, rest)):
        return form.format(key=names[-1], keys=".".join(names)), keys
    if len(keys) == 1 and names[0] in _SECTIONS and isinstance(data[names[0]], dict):
        cause = f"start each entry with [[{names[0]}]]"
    cause = cause.replace("Object missing required field", "missing the key")
    cause = cause.replace("`object`", "`table`").replace(" | null", "")
    prefix = f"`{'.'.join(names)}`: " if names else ""
    return f"{prefix}{cause[:1].lower()}{cause[1:]}", keys


def _form(shape: Any, table: Any, keys: Keys) -> str | None:
    """For text that does not fit: the description of its key's type, or of its list's items."""
    if not isinstance(reduce(getitem, keys, table), str):
        return None
    hint = next(field.type for field in msgspec.structs.fields(shape) if field.name == keys[0])
    options = get_args(hint) if keys[1:] or get_origin(hint) is Union else (hint,)
    notes = (note for option in options for note in getattr(option, "__metadata__", ()))
    return next((note.description for note in notes), None)


def _line_of(text: str, keys: Keys) -> int:
    """tomllib keeps no positions, so follow the keys through the text as far as they lead."""
    position = 0
    for key, following in zip(keys, (*keys[1:], None), strict=False):
        if isinstance(key, int):
            continue
        name = rf"""["']?{re.escape(key)}["']?"""
        headers = list(re.finditer(rf"(?m)^[ \t]*\[\[[ \t]*{name}[ \t]*\]\]", text))
        if isinstance(following, int) and following < len(headers):
            position = headers[following].start()
        elif found := re.compile(rf"(?m)^[^#\n]*?(?<![\w-]){name}[ \t]*[=.\]]").search(
            text, position
        ):
            position = found.start()
    return text.count("\n", 0, position) + 1
