from nistor.sources.common.records import combine
from nistor.sources.load import load_workspace
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog


def read_all(root, **options):
    return combine(source.read(None) for source in load_workspace(root, **options).sources)


def by_id(items):
    return {item.id: item for item in items}


def statement_at(script, output):
    return script.sql.splitlines()[output.line - 1]


def faults(script, *tables):
    """The names that the engine objects to."""
    found = analyze(script.sql, Catalog(tables), outputs=script.outputs).diagnostics
    return sorted(d.subject for d in found if d.code != "unknown_table")
