"""One change of name, and the fields of tables that it has reached."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from nistor.estate.schemas import bare
from nistor.ids import is_within
from nistor.model import Column, TableSchema
from nistor.sql.types import ArrayType, StructType, Type, print_type, type_or_unknown


@dataclass
class Renaming:
    old: str  # the field's own name, without those of its parents
    new: str
    propagate: bool = False
    # By table, the old paths in lower case and without `[]`.
    paths: dict[str, set[str]] = field(default_factory=dict)
    # Whether a `*` that gives the field is written out, so that the field need not come last.
    keeps_order: bool = False

    @property
    def word_pattern(self) -> re.Pattern[str]:
        """Matches the old name as a word of any text."""
        return re.compile(rf"(?<!\w){re.escape(self.old)}(?!\w)", re.IGNORECASE)

    def has(self, table: str | None, path: str) -> bool:
        return path in self.paths.get(table or "", ())

    def has_field_below(self, table: str, parent: str) -> bool:
        """Return whether a renamed field is inside `parent`, which is "" for the whole row."""
        paths = self.paths.get(table, ())
        return any(not parent or is_within(path.rpartition(".")[0], parent) for path in paths)

    def invert(self) -> Renaming:
        paths = {t: {self.path_after(t, path) for path in old} for t, old in self.paths.items()}
        return Renaming(self.new, self.old, paths=paths)

    def add(self, table: str, path: str) -> None:
        self.paths.setdefault(table, set()).add(path)

    def extended(self, fields: Iterable[tuple[str, str]]) -> Renaming:
        paths = {table: set(paths) for table, paths in self.paths.items()}
        wider = Renaming(self.old, self.new, self.propagate, paths, self.keeps_order)
        for table, path in fields:
            wider.add(table, path)
        return wider

    def path_after(self, table: str, path: str) -> str:
        """In lower case and without `[]`."""
        parts = bare(path).split(".")
        return ".".join(
            self.new.lower() if self.has(table, ".".join(parts[:count])) else part
            for count, part in enumerate(parts, 1)
        )

    def schema_after(self, schema: TableSchema) -> TableSchema:
        if schema.name not in self.paths:
            return schema

        def name(given: str, prefix: str) -> str:
            return self.new if self.has(schema.name, prefix + given.lower()) else given

        def typed(type_: Type, prefix: str) -> Type:
            if isinstance(type_, ArrayType):
                return ArrayType(typed(type_.element, prefix))
            if not isinstance(type_, StructType):
                return type_
            fields = ((name(n, prefix), typed(t, f"{prefix}{n.lower()}.")) for n, t in type_.fields)
            return StructType(tuple(fields))

        def column(old: Column) -> Column:
            type_ = typed(type_or_unknown(old.dtype), f"{old.name.lower()}.")
            return replace(old, name=name(old.name, ""), dtype=print_type(type_))

        partition = schema.partition
        if partition:
            partition = replace(partition, column=name(partition.column, "").lower())
        return replace(schema, columns=tuple(map(column, schema.columns)), partition=partition)
