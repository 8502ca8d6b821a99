"""What a node's page shows. All of it is in the address, so every view can be shared."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Meta, Struct, structs

from nistor.answers.impact.reach import MAX_DEPTH
from nistor.answers.lineage.walk import Side, WalkOptions
from nistor.errors import InputError
from nistor.formats.times import optional_time
from nistor.formats.validation import describe_validation_error
from nistor.impact.field_change import ChangeKind

_Keys = Annotated[tuple[str, ...], Meta(max_length=200)]
_REPEATED = ("exclude_patterns", "open", "shut", "more")
_WALK = ("max_depth", "exclude_patterns", "include_scheduler_deps", "as_of")


class View(Struct, frozen=True, omit_defaults=True):
    tab: Literal["lineage", "impact", "columns", "readers", "history", "details"] = "lineage"
    as_of: str | None = None
    max_depth: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] | None = None
    exclude_patterns: tuple[str, ...] = ()
    include_scheduler_deps: bool = False
    column_name: str | None = None

    erd: bool = False
    direction: Literal["both", "upstream", "downstream"] = "both"
    hide_castor: bool = False
    column_of: str | None = None  # the asset that has the column, if it is not the page's own
    # The cards and structs that were opened or shut, and each fold as often as it was unfolded.
    open: _Keys = ()
    shut: _Keys = ()
    more: _Keys = ()

    change: ChangeKind = "drop"
    to: Annotated[str, Meta(max_length=300)] | None = None  # the new name or type
    since: str | None = None
    upstream: bool = False
    q: str = ""
    side: Side = "downstream"  # of two lists, the one that `page` turns
    page: Annotated[int, Meta(ge=1, le=10**6)] = 1

    @classmethod
    def parse(cls, query: Iterable[tuple[str, str]]) -> Self:
        """A form sends its empty fields too. They count as absent."""
        fields: dict[str, Any] = {}
        for name, value in query:
            if value.strip() and name in _REPEATED:
                fields.setdefault(name, []).append(value)
            elif value.strip():
                fields[name] = value if name == "column_of" else value.strip()  # never typed
        try:
            return msgspec.convert(fields, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(describe_validation_error(str(error))) from None

    @property
    def time(self) -> datetime | None:
        return optional_time(self.as_of, "as_of")

    @property
    def start(self) -> datetime | None:
        start = optional_time(self.since, "since")
        if start and start > datetime.now(UTC):
            raise InputError(f"{start:%Y-%m-%d %H:%M} UTC is in the future; give an earlier time")
        return start

    @property
    def walk(self) -> dict[str, Any]:
        """The settings that hold from one tab to the next."""
        return {name: getattr(self, name) for name in _WALK}

    @property
    def own_column(self) -> str | None:
        """The chosen column, unless it belongs to another asset of the graph."""
        return None if self.column_of else self.column_name

    def page_on(self, side: Side) -> int:
        return self.page if side == self.side else 1

    def link(self, **changes: Any) -> str:
        return query_of(**msgspec.to_builtins(structs.replace(self, **changes)))

    def is_open(self, key: str, default: bool) -> bool:
        return key in self.open or (default and key not in self.shut)

    def toggle(self, key: str, is_open: bool) -> str:
        """The link that shuts what is open, or opens what is shut."""
        opened, shut = ([k for k in keys if k != key] for keys in (self.open, self.shut))
        (shut if is_open else opened).append(key)
        return self.link(open=tuple(opened), shut=tuple(shut))

    def unfold(self, key: str) -> str:
        return self.link(more=(*self.more, key))

    def walk_options(self, default_depth: int) -> WalkOptions:
        depth = self.max_depth or default_depth
        return WalkOptions(depth, self.exclude_patterns, self.include_scheduler_deps)


def query_of(**fields: Any) -> str:
    given = {name: "true" if value is True else value for name, value in fields.items() if value}
    return "?" + urlencode(given, doseq=True, safe=":@", quote_via=quote)
