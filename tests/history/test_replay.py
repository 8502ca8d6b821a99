from nistor.history.changes import Change
from nistor.history.replay import Replay
from nistor.model import Output, Script
from nistor.sql.catalog import Catalog

SQLX = """config {
  type: "table",
  bigquery: { clusterBy: ["a"] }
}
SELECT a FROM ${ref("raw")} %s"""


def test_the_revisions_of_a_dataform_action_are_compared(tmp_path):
    script = Script("dataform:m", "", file="m.sqlx", outputs=(Output("p.d.m"),))
    replay, change = (
        Replay(script, Catalog(), tmp_path),
        Change(node_id="p.d.m", kind="rows_changed"),
    )
    original, filtered, aliased, broken = (
        replay.get_script_state(change, SQLX % clauses)
        for clauses in ("", "WHERE a > 0", "AS r WHERE r.a > 0", "WHERE a >")
    )
    assert original != filtered == aliased
    assert broken is None
