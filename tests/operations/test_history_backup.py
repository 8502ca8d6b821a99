"""Every release must open `format_2.jsonl`, an export with a history. Never write it again."""

from io import BytesIO
from pathlib import Path

import pytest

from nistor.compiler.lease import Lease, LeaseLostError
from nistor.errors import InputError
from nistor.operations.backup import export_to, import_from
from tests.history.support import answers, assert_history_of_format_2, changes, published_at, told
from tests.support.database import clear
from tests.support.estate import publish, table

RAW = table("p.d.raw", a="INT64", b="INT64")
VIEW = "CREATE VIEW p.d.v AS SELECT {} AS a FROM p.d.raw".format
NODES = ["p.d.v", "p.d.gone"]


def export(database):
    export_to(database, file := BytesIO())
    return file.getvalue().decode().split("\n")


@pytest.fixture
def exported(database, make_client):
    """The lines of an export, the answers of each time, and the changes. The database is empty."""
    client, given = make_client(), {}
    gone = {"gone": "CREATE VIEW p.d.gone AS SELECT a FROM p.d.v"}
    for files in ({"v": VIEW("a")} | gone, {"v": VIEW("b")} | gone, {"v": VIEW("b + 1")}):
        publish(database, RAW, **files)
        given[published_at(database)] = answers(client, NODES, ())
    lines, listed = export(database), changes(client, "p.d.gone", upstream=True)
    clear(database)
    make_client()  # its user went with the rest
    return lines, given, listed


def import_with_kills(database, lines, monkeypatch):
    """Each try gets one write further."""
    write, allowed = Lease.write, 0

    def write_or_die(self, name, /, **parameters):
        nonlocal left
        if (left := left - 1) < 0:
            raise LeaseLostError
        return write(self, name, **parameters)

    with monkeypatch.context() as patch:
        patch.setattr(Lease, "write", write_or_die)
        while True:
            left = allowed = allowed + 1
            try:
                return import_from(database, lines, "backup")
            except LeaseLostError:
                continue


@pytest.mark.parametrize("is_compiled_first", [False, True])
def test_history_comes_through_an_import(
    database, client, exported, monkeypatch, is_compiled_first
):
    lines, given, listed = exported
    if is_compiled_first:
        publish(database, RAW, v=VIEW("b + 2"))
    import_with_kills(database, lines, monkeypatch)
    once = export(database)
    import_from(database, lines, "backup")
    assert export(database) == once
    publish(database, RAW, v=VIEW("b + 2"))
    for time, then in given.items():
        assert answers(client, NODES, (), as_of=time) == then
    assert changes(client, "p.d.gone", upstream=True)[1:] == listed
    assert told(client, "p.d.v", "before", "after")[0][3:] == ("b + 1", "b + 2")


def test_a_damaged_history_is_refused(database):
    line = '{"label":"PastChange","properties":{"generation":1,"node":"a","data":{"bytes":"AA=="}}}'
    with pytest.raises(InputError, match="backup:2: the PastChange is damaged"):
        import_from(database, ['{"nistor_export":2}', line, '{"count":1}'], "backup")


def test_an_export_of_format_2_has_its_history(database, client):
    import_from(database, Path(__file__).with_name("format_2.jsonl").read_text().split("\n"), "")
    assert_history_of_format_2(client)
