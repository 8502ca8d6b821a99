from msgspec import structs

from tests.server.console.support import text_of
from tests.support.estate import publish, table
from tests.support.operations import fetch

PEOPLE = structs.replace(
    table("p.d.people", email="STRING", phone="STRING"),
    policy_tags={"email": ("personal",), "phone": ("personal",)},
)
FIRST = """CREATE VIEW p.d.first AS
           SELECT email, phone, TO_HEX(SHA256(email)) AS digest, LEFT(phone, 4) AS head,
                  RIGHT(phone, 4) AS tail, SUBSTR(phone, 5) AS rest
           FROM p.d.people"""


def forms(client, node, **parameters):
    columns = fetch(client, "lineage/personal_data", **parameters)["columns"]
    return {c["column_name"]: c["form"] for c in columns if c["node_id"] == node}


def test_a_form_holds_across_tables_until_something_shows_more(client, database):
    publish(
        database,
        PEOPLE,
        first=FIRST,
        second="""CREATE VIEW p.d.second AS
                  SELECT digest, UPPER(tail) AS tail, RIGHT(phone, 2) AS short, MD5(head) AS hidden,
                         digest || email AS mixed, head || tail AS two_masks,
                         LEFT(rest, 4) AS piece_of_a_piece, digest || phone AS another_field,
                         digest || lib.unknown(1) AS not_understood
                  FROM p.d.first""",
        third="CREATE VIEW p.d.third AS SELECT digest, not_understood FROM p.d.second",
        load="INSERT p.d.both (key) SELECT digest FROM p.d.first",
        patch="UPDATE p.d.both SET key = email FROM p.d.first WHERE key IS NULL",
    )
    assert forms(client, "p.d.second") == {
        **dict.fromkeys(("digest", "hidden"), "hashed"),
        **dict.fromkeys(("tail", "short"), "masked"),
        **dict.fromkeys(("mixed", "two_masks", "piece_of_a_piece"), "clear"),
        **dict.fromkeys(("another_field", "not_understood"), "clear"),
    }
    assert forms(client, "p.d.third") == {"digest": "hashed", "not_understood": "clear"}
    assert forms(client, "p.d.both") == {"key": "clear"}


def test_the_form_follows_an_edit_of_the_sql(client, database):
    publish(database, PEOPLE, first=FIRST)
    assert forms(client, "p.d.first")["digest"] == "hashed"
    publish(database, PEOPLE, first=FIRST.replace("SHA256(email)", "CAST(email AS BYTES)"))
    assert forms(client, "p.d.first")["digest"] == "clear"


def test_the_console_marks_each_form_on_the_path_of_a_flagged_column(client, database):
    publish(database, PEOPLE, first=FIRST)
    text = text_of(client.get("/nodes/p.d.people", params={"column_name": "phone"}))
    assert "tail masked" in text and "rest clear, and not flagged" in text
