import pytest

from tests.sources import fakes
from tests.sources.fakes import subscription
from tests.sources.reading import by_id

SUBSCRIPTION = "pubsub:shop:subscriptions:s"


def push(url):
    return {"pushConfig": {"pushEndpoint": url}}


@pytest.mark.parametrize(
    ("delivery", "target"),
    [
        (push("https://a-opaque.run.example/in"), "run:shop:eu:a"),
        (push("https://B-4815.eu.run.example"), "run:shop:eu:b"),
        (push("https://u:secret@hooks.example/in/?key=secret"), "endpoint:hooks.example:in"),
        ({"bigqueryConfig": {"table": "shop:raw.orders"}}, "shop.raw.orders"),
        ({"cloudStorageConfig": {"bucket": "archive"}}, "gcs:archive"),
        ({"bigtableConfig": {"table": "projects/shop/instances/i/tables/t"}}, "bigtable:shop:i:t"),
        (
            {"deadLetterPolicy": {"deadLetterTopic": "projects/ops/topics/dead"}},
            "pubsub:ops:topics:dead",
        ),
    ],
)
def test_a_subscription_leads_from_its_topic_to_its_target(server, remote, delivery, target):
    fakes.Services(server).subscriptions[:] = [subscription("s", **delivery)]
    report = remote("services", regions=["eu"]).read(None)
    assets = by_id(report.assets)
    assert assets[SUBSCRIPTION].upstream == ("pubsub:shop:topics:orders",)
    assert assets[SUBSCRIPTION].downstream == (target,)
    assert assets[target].streamed == ("bigqueryConfig" in delivery)
    assert "secret" not in repr(report)


def test_a_deleted_topic_is_no_asset(server, remote):
    fakes.Services(server).subscriptions[:] = [subscription("s", topic="_deleted-topic_")]
    assert [(a.id, a.upstream) for a in remote("services").read(None).assets] == [
        (SUBSCRIPTION, ())
    ]


def test_a_service_keeps_its_subscription_while_cloud_run_is_away(server, remote):
    fakes.Services(server).subscriptions[:] = [
        subscription("s", **push("https://a-opaque.run.example"))
    ]
    source = remote("services", regions=["eu"])
    first = source.read(None)
    server.fail("/services$", 403)
    second = source.read(first)
    assert by_id(second.assets)[SUBSCRIPTION].downstream == ("run:shop:eu:a",)
    assert second.unread == ("run:shop:eu:",)


def test_a_bad_subscription_or_service_costs_only_itself(server, remote):
    fake = fakes.Services(server)
    fake.subscriptions[0] |= push("https://hooks.example/in")
    source = remote("services", regions=["eu"])
    first = source.read(None)
    fake.subscriptions[0] |= push("https://u:secret@ho\u2100ks.example/in")
    fake.services[1]["uri"] = "https://[b"
    second = source.read(first)
    lost = {"pubsub:shop:subscriptions:a", "endpoint:hooks.example:in", "run:shop:eu:b"}
    assert by_id(first.assets).keys() - by_id(second.assets).keys() == lost
    assert set(second.unread) == lost | {"pubsub:shop:topics:orders"}
    assert [problem.code for problem in second.problems] == ["bad_record"] * 2
    assert "secret" not in repr(second)


def test_a_record_with_no_name_may_be_any_of_them(server, remote):
    fake = fakes.Services(server)
    del fake.subscriptions[0]["name"], fake.services[0]["name"]
    report = remote("services", regions=["eu"]).read(None)
    assert by_id(report.assets).keys() == {id_ for id_ in fake.expected if id_[-2:] != ":a"}
    assert set(report.unread) == {"", "run:shop:eu:"}
