from nistor.server import demo
from tests.history.support import now
from tests.server.console.support import cards, text_of
from tests.support.estate import publish, table
from tests.support.operations import add_incident

RAW = table("p.d.raw", a="INT64")
VIEW = "CREATE VIEW p.d.v AS SELECT {} AS a FROM p.d.raw".format
TOP = "CREATE VIEW p.d.top AS SELECT a FROM p.d.v"


def test_an_edit_shows_on_the_tab_the_run_and_the_incident(database, client):
    publish(database, RAW, v=VIEW("a"), top=TOP)
    run = publish(database, RAW, v=VIEW("CONCAT('<b>', a)"), top=TOP)
    incident = add_incident(client, "top")
    incidents = ("/incidents", f"/incidents/{incident}")
    for path in ("/nodes/p.d.top?tab=history&upstream=true", f"/runs/{run.id}", *incidents):
        response = client.get(path)
        assert "+CREATE VIEW p.d.v AS SELECT CONCAT('<b>', a)" in text_of(response), path
        assert "<b>" not in response.text
    shown = text_of(client.get(f"/runs/{run.id}"))
    assert all(t in shown for t in ("2 retyped columns", "1 edited expression", "Diagnostics 0"))


def test_the_past_can_be_walked_and_what_has_gone_can_be_opened(database, client):
    publish(database, RAW, v=VIEW("a"))
    then = now()
    publish(database, RAW)
    past = client.get("/nodes/p.d.raw", params={"as_of": then})
    assert cards(past) == {"p.d.raw", "p.d.v"}
    assert 'href="/nodes/p.d.v?as_of=' in past.text
    assert cards(client.get("/nodes/p.d.raw")) == {"p.d.raw"}
    for tab in ("lineage", "impact", "columns", "history", "details"):
        assert "no longer in the graph" in text_of(client.get(f"/nodes/p.d.v?tab={tab}")), tab
    assert client.get("/nodes/p.d.raw?as_of=2020-01-01").status_code == 400


def test_an_incident_from_before_the_history_is_not_said_to_follow_no_change(database, client):
    demo.seed(database)
    publish(database, orders="CREATE TABLE shop.raw.orders (id INT64)")
    text = client.get("/incidents").text
    assert "cannot tell what changed upstream" in text and "no change" not in text
