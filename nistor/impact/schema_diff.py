"""How two schemas of a table differ, and the edit of one field, however deep."""

from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from nistor.estate.schemas import PathIndex, bare
from nistor.model import Column, TableSchema
from nistor.sql.types import (
    UNKNOWN,
    ArrayType,
    StructType,
    Type,
    field_name,
    leaves,
    print_type,
    type_or_unknown,
)

Field = tuple[str, Type]
Edit = Callable[[Field], Field | None]  # None drops the field


class SchemaDiff(Struct, frozen=True):
    """How a table's leaves differ."""

    removed: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()
    retyped: frozenset[str] = frozenset()
    # The new schema is not known whole, so the engine cannot tell that a removed leaf is missing.
    open: bool = False
    # The leaves that change places, which matters wherever columns are matched by position.
    reordered: frozenset[str] = frozenset()

    @classmethod
    def between(cls, before: TableSchema | None, after: TableSchema | None) -> SchemaDiff:
        if before is None or after is None or before == after:
            return cls()
        old, new = ({p.lower(): (p, t) for p, t in leaves(s.columns)} for s in (before, after))
        return cls(
            removed=frozenset(old[key][0] for key in old.keys() - new.keys()),
            added=frozenset(new[key][0] for key in new.keys() - old.keys()),
            retyped=frozenset(
                new[key][0]
                for key in old.keys() & new.keys()
                if old[key][1] != new[key][1] and UNKNOWN not in (old[key][1], new[key][1])
            ),
            open=after.open,
            reordered=_reordered(old, new),
        )

    @property
    def paths(self) -> frozenset[str]:
        return self.removed | self.added | self.retyped

    @property
    def takes_away(self) -> bool:
        return bool(self.removed or self.retyped)

    def lost_paths(self, after: TableSchema | None) -> set[str]:
        """What goes or changes type. A struct that goes whole stands for its fields."""
        kept, paths = PathIndex(after), set()
        for path in map(bare, self.removed | self.retyped):
            while (parent := path.rpartition(".")[0]) and not kept.under(parent):
                path = parent
            paths.add(path)
        return paths


def _reordered(old: dict[str, tuple[str, str]], new: dict[str, tuple[str, str]]) -> frozenset[str]:
    was, now = ([key for key in one if key in other] for one, other in ((old, new), (new, old)))
    return frozenset(new[key][0] for earlier, key in zip(was, now, strict=True) if earlier != key)


def edited(schema: TableSchema, path: str, edit: Edit) -> TableSchema:
    """A struct that loses its last field goes too, as BigQuery has no empty one."""
    names = bare(path).split(".")
    columns = []
    for column in schema.columns:
        if column.name.lower() == names[0]:
            fields = _fields([(column.name, type_or_unknown(column.dtype))], names, edit)
            columns += [Column(name, print_type(type_)) for name, type_ in fields]
        else:
            columns.append(column)
    return structs.replace(schema, columns=tuple(columns))


def _fields(fields: Iterable[Field], names: list[str], edit: Edit) -> list[Field]:
    kept = []
    for position, (name, type_) in enumerate(fields):
        if field_name(name, position).lower() != names[0]:
            kept.append((name, type_))
        elif not names[1:]:
            kept += filter(None, [edit((name, type_))])
        elif inner := _within(type_, names[1:], edit):
            kept.append((name, inner))
    return kept


def _within(type_: Type, names: list[str], edit: Edit) -> Type | None:
    if isinstance(type_, ArrayType):
        element = _within(type_.element, names, edit)
        return ArrayType(element) if element else None
    if isinstance(type_, StructType):
        fields = _fields(type_.fields, names, edit)
        return StructType(tuple(fields)) if fields else None
    return type_
