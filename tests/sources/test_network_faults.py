"""Every source that asks a service, through every way in which a service fails."""

import re
from functools import partial

import pytest

from nistor.errors import SourceError
from nistor.model import Report
from tests.sources import fakes
from tests.sources.loopback import HANG, Reply

SERVICES = [
    fakes.BigQuery,
    fakes.Dataform,
    fakes.ScheduledQueries,
    fakes.Services,
    fakes.MicroStrategy,
    fakes.Castor,
    fakes.Looker,
]


@pytest.fixture(params=SERVICES, ids=lambda service: service.kind)
def service(request, server):
    return request.param(server)


@pytest.fixture
def source(service, remote):
    return partial(remote, service.kind, **service.settings)


def assert_whole(report, service):
    assert {item.id for item in (*report.assets, *report.scripts)} == service.expected
    assert (report.problems, report.unread) == ((), ())


def failure_of(source):
    with pytest.raises(SourceError) as caught:
        source.read(None)
    assert "secret-" not in str(caught.value)
    return str(caught.value)


def test_every_page_is_read(service, source):
    assert not source().local
    assert_whole(source().read(None), service)


def test_a_service_that_holds_nothing_gives_an_empty_report(service, source):
    service.empty()
    assert source().read(None) == Report()


@pytest.mark.parametrize("body", [b"", b"<html>Sign in</html>"], ids=["empty", "html"])
def test_a_body_that_is_not_an_answer_is_not_taken_for_nothing(service, source, body):
    service.server.fail(service.listing, Reply(200, body))
    assert "the answer is" in failure_of(source())


def test_an_expired_session_is_renewed_if_it_can_be(service, source):
    service.expire_session()
    if service.kind == "castor":
        assert "expired" in failure_of(source())
    else:
        assert_whole(source().read(None), service)


def test_credentials_that_stay_refused_fail_the_source(service, source):
    service.server.fail(service.listing, 401)
    assert failure_of(source())


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_fault_is_retried(service, source, status):
    service.server.fail(service.listing, status, times=1)
    assert_whole(source().read(None), service)


@pytest.mark.parametrize("status", [429, 502])
def test_a_lasting_fault_fails_the_source(service, source, status):
    service.server.fail(service.listing, status)
    assert f"HTTP {status}" in failure_of(source(retry_for=0.1))


def test_a_refusal_is_not_retried(service, source):
    service.server.fail(service.listing, 403)
    assert "HTTP 403" in failure_of(source())
    assert len(service.server.seen(service.listing)) == 1


def test_a_hang_ends_at_the_timeout(service, source):
    service.server.fail(service.listing, HANG)
    assert "no answer in time" in failure_of(source(timeout=0.3, retry_for=0.1))


@pytest.mark.parametrize("fault", [HANG, 503])
def test_a_fault_on_a_later_page_is_never_taken_for_the_end(service, source, fault):
    answer = service.server.answer

    def fail_later_pages(request):
        later = "pageToken" in request.query or request.query.get("offset", "0") != "0"
        if later or re.search(r"page: [1-9]", str(request.json)):
            return HANG if fault == HANG else Reply(fault)
        return answer(request)

    service.server.answer = fail_later_pages
    try:
        report = source(timeout=0.3, retry_for=0.1).read(None)
    except SourceError:
        return
    assert all(missing.startswith(report.unread) for missing in service.expected)
    assert report.problems
