import json

import pytest

from nistor.errors import InputError
from nistor.formats.catalogs import read_catalog, rest_columns
from nistor.model import Column, Partitioning, TableSchema
from nistor.sql.types import leaves

NESTED = "ARRAY<STRUCT<sku STRING, `from` BOOL>>"
COLUMNS = (Column("id", "INT64"), Column("items", NESTED))
FIELDS = [
    {"name": "id", "type": "INTEGER", "mode": "NULLABLE"},
    {
        "name": "items",
        "type": "RECORD",
        "mode": "REPEATED",
        "fields": [{"name": "sku", "type": "STRING"}, {"name": "from", "type": "BOOLEAN"}],
    },
]
SHOWN = {
    "tableReference": {"projectId": "p", "datasetId": "d", "tableId": "t"},
    "schema": {"fields": FIELDS},
}
PLACE = {"table_catalog": "p", "table_schema": "d", "table_name": "t"}
ROWS = [
    PLACE | {"column_name": "items", "ordinal_position": "10", "data_type": NESTED},
    PLACE | {"column_name": "id", "ordinal_position": 9, "data_type": "INT64"},
    PLACE | {"column_name": "_PARTITIONTIME", "is_hidden": "YES", "data_type": "TIMESTAMP"},
]
FIELD_PATHS = [
    PLACE | {"column_name": path.partition(".")[0], "field_path": path, "data_type": type_}
    for path, type_ in (("id", "INT64"), ("items", NESTED), ("items.sku", "STRING"))
]
HEADER = "table_catalog,table_schema,table_name,column_name,data_type"
CSV = f'{HEADER}\np,d,t,id,INT64\np,d,t,items,"{NESTED}"\n'
LISTED = [{"name": column.name, "dtype": column.dtype} for column in COLUMNS]


def read(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_catalog(path)


FORMS = {
    "first.json": json.dumps(
        {"schema_objects": [{"name": "p.d.t", "kind": "table", "columns": LISTED}]}
    ),
    "current.json": json.dumps(
        {"schema_objects": [{"name": "p.d.t", "kind": {"table": {"columns": LISTED}}}]}
    ),
    "shown.json": json.dumps(SHOWN, indent=2),
    "shown twice.json": json.dumps(SHOWN, indent=2) * 2,
    "p.d.t.json": json.dumps(FIELDS),
    "rows.json": json.dumps(ROWS),
    "rows.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "paths.json": json.dumps(FIELD_PATHS),
    "plain.csv": CSV,
    "windows.csv": CSV.replace("\n", "\r\n").encode("utf-16"),
    "spreadsheet.csv": "\ufeffsep=;\nColumns\n\n"
    "Table Catalog;TABLE_SCHEMA;tableName;Column Name;Data Type\n"
    f"p;d;t; id ;INT64\n;;;;\np;d;t;items;{NESTED}\n",
    "pasted.txt": CSV + CSV,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_table(tmp_path, name):
    assert read(tmp_path, name, FORMS[name]).tables == {"p.d.t": TableSchema("p.d.t", COLUMNS)}


def test_required_columns_and_partitioning(tmp_path):
    required = {"type": "DATE", "mode": "REQUIRED"}
    fields = [{"name": "Day", **required}, {"name": "b", **required, "defaultValueExpression": "1"}]
    shown = {
        "tableReference": {"projectId": "p", "datasetId": "d", "tableId": "t"},
        "schema": {"fields": fields},
        "timePartitioning": {"type": "MONTH", "field": "Day"},
        "requirePartitionFilter": True,
    }
    table = read(tmp_path, "shown.json", json.dumps(shown)).tables["p.d.t"]
    assert [column.required for column in table.columns] == [True, False]
    assert table.partition == Partitioning("day", "MONTH", needs_filter=True)


def test_a_folder_of_files(tmp_path):
    view = SHOWN | {"type": "VIEW", "tableReference": SHOWN["tableReference"] | {"tableId": "w"}}
    (tmp_path / "t.csv").write_text(CSV)
    (tmp_path / "w.json").write_text(json.dumps(view))
    tables = read_catalog(tmp_path).tables
    assert {name: table.kind for name, table in tables.items()} == {
        "p.d.t": "table",
        "p.d.w": "view",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", " \n", "a.json: the file is empty"),
        ("a.json", '{"schema_objects": [\n{"name": }]}', "a.json:2: not valid JSON"),
        ("a.json", json.dumps(ROWS)[:-1], "a.json:1: not valid JSON"),
        (
            "a.json",
            '{"schema_objects": [\n{"name": "a", "columns": []},\n{"name": "b"}]}',
            ":3: b: it has no",
        ),
        ("a.json", '{"tables": []}', "a.json:1: not a catalog"),
        ("a.json", "[1]", "a.json:1: expected a JSON object"),
        ("a.json", '{"a":' * 100_000, "a.json"),
        ("a.json", json.dumps(FIELDS), "name a bare schema after its table"),
        ("a.json", json.dumps(SHOWN | {"schema": None}), "p.d.t has no schema"),
        (
            "a.jsonl",
            f'{json.dumps(ROWS[0])}\n{{"table_name": "t"}}',
            ":2: the row has no table_schema",
        ),
        ("a.csv", HEADER, "a header but no columns"),
        ("a.csv", "a,b\n1,2", "a.csv:1: not a catalog"),
        ("a.csv", CSV.replace('"', ""), "a.csv:3: more cells than the header"),
        ("a.csv", CSV.replace("INT64", "ARRAY<"), "a.csv:2: 'ARRAY<' is not a GoogleSQL type"),
        ("a.csv", f"{CSV}p,d,t,id,DATE", "column id is listed twice"),
        ("a.csv", CSV[:-2], "a.csv:3: not valid CSV"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError) as raised:
        read(tmp_path, name, content)
    assert message in str(raised.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_catalog(tmp_path / "gone.json")


def test_rest_types():
    fields = [
        {"name": "span", "type": "RANGE", "rangeElementType": {"type": "DATE"}},
        {"name": "scores", "type": "FLOAT", "mode": "REPEATED"},
    ]
    assert leaves(rest_columns(fields)) == [("span", "RANGE<DATE>"), ("scores[]", "FLOAT64")]
