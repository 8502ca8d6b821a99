"""Statements that read tables and write none."""

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query import builtin_tables, keys, projection, tables
from nistor.sql.analysis.query.queries import scope_of
from nistor.sql.analysis.scope import Scope
from nistor.sql.analysis.script import ddl
from nistor.sql.analysis.typecheck import Doubt
from nistor.sql.analysis.values import UNTRACED, Record, Scalar, fields
from nistor.sql.syntax.nodes import Literal, Name, subject_of
from nistor.sql.syntax.statements import (
    Assert,
    Attach,
    CreateGraph,
    CreateModel,
    ExportData,
    Raise,
    options_in,
)


def model(context: Context, statement: CreateModel) -> None:
    relations = [context.query(query, Scope()) for _, query in statement.queries]
    if not relations:
        return
    context.clause, row = "create", relations[0].columns
    # Which types a feature may have depends on the kind of model.
    context.note_unchecked(Doubt([row]), "CREATE MODEL", statement.at, statement.name.text)
    if statement.transform:
        row = projection.evaluate(context, statement.transform, scope_of(relations[0], None)).row
    for relation in relations:
        context.note_exposed_names(relation.columns, statement, "a feature name of a model")
    builtin_tables.named_columns(context, options_in(statement.clauses), [row])


def export(context: Context, statement: ExportData) -> None:
    row = context.query(statement.query, Scope()).columns
    # Without options, it is the trial call of a routine that nothing calls.
    if statement.clauses:
        context.note_exposed_names(row, statement, "a column name in an exported file")
    format_ = options_in(statement.clauses).get("format")
    if isinstance(format_, Literal) and format_.text.upper() == "CSV":
        for name, value in fields(row):
            if not isinstance(value, Scalar):
                message = f"CSV cannot hold {name}, which is nested or repeated"
                context.report("type_mismatch", message, format_.at, name)


def assert_(context: Context, statement: Assert) -> None:
    keys.condition(context, "assert", statement.condition, Scope())


def raise_(context: Context, statement: Raise) -> None:
    if statement.message:
        keys.typed(context, "raise", statement.message, Scope(), "STRING", "RAISE")


def attach(context: Context, statement: Attach) -> None:
    context.clause = "from"
    _, relation = tables.read(context, statement.table)
    scope = ddl.own_scope(relation, statement.table.parts[-1])
    if statement.clause == "where":
        for part in statement.parts:
            keys.condition(context, "where", part, scope)
    else:
        columns = keys.evaluate(context, statement.clause, statement.parts, scope)
        context.note_unchecked(Doubt(columns), "An index", statement.at, statement.table.text)


def graph(context: Context, statement: CreateGraph) -> None:
    context.clause = "from"
    elements, scopes = [*statement.nodes, *statement.edges], []
    for element in elements:
        _, relation = tables.read(context, element.table.name)
        lists = [each.values for each in element.clauses if each.keyword == "PROPERTIES"]
        properties = relation.columns
        if lists and all(lists):  # otherwise each column may be a property
            names = [
                each.parts[-1] for values in lists for each in values if isinstance(each, Name)
            ]
            properties = Record(names, [UNTRACED] * len(names))
        context.note_exposed_names(properties, statement, "a property name of a graph")
        scopes.append(ddl.own_scope(relation, element.table.name.parts[-1]))
    aliases = [(each.table.alias or each.table.name.parts[-1]).lower() for each in elements]
    for element, scope in zip(elements, scopes, strict=True):
        for clause in element.clauses:
            parts, within = clause.values, scope
            if clause.keyword == "REFERENCES":
                alias = (subject_of(parts) or "").lower()
                parts, within = (
                    (parts[1:], scopes[aliases.index(alias)]) if alias in aliases else ((), scope)
                )
            values = keys.evaluate(context, "create", parts, within)
            # Keys must match those that they refer to, and properties those of the same name.
            context.note_unchecked(Doubt(values), "A property graph", clause.at, subject_of(parts))
