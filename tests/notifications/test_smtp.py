"""TLS and authentication, against a loopback SMTP server."""

import socket
import ssl
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from nistor.notifications.addresses import AddressBook, Recipient
from nistor.notifications.deliveries import Digest
from nistor.notifications.sending import send
from nistor.operations.notices import Delivery
from nistor.settings import Settings

DELIVERY = Delivery(
    id="1",
    channel="email",
    recipient="bo@shop.test",
    kind="incident_opened",
    title="Café",
    detail="",
    origin="p.d.a",
    node_ids=(),
    node_count=0,
    at=datetime.now(UTC),
)


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize(
    ("scheme", "tls_option"), [("smtp", "tls_context"), ("smtps", "ssl_context")]
)
def test_mail_needs_a_trusted_certificate_and_the_right_password(
    tmp_path, monkeypatch, scheme, tls_option
):
    envelopes = []

    async def accept_message(server, session, envelope):
        envelopes.append(envelope)
        return "250 OK"

    def authenticate(server, session, envelope, mechanism, credentials):
        return AuthResult(success=credentials == (b"me@shop.test", b"p:ss"), handled=False)

    def send_digest(password):
        settings = Settings(
            smtp_url=f"{scheme}://me%40shop.test:{password}@localhost:{port}",
            smtp_from="nistor@shop.test",
            notify_email_domains=("shop.test",),
        )
        digest = Digest("1", "claim", Recipient("email", "bo@shop.test"), [DELIVERY], False)
        return send(digest, AddressBook(settings), settings)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority = trustme.CA()
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(certificate_file := tmp_path / "authority.pem")
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        port = listener.getsockname()[1]
    controller = Controller(
        SimpleNamespace(handle_DATA=accept_message),
        "127.0.0.1",
        port,
        server_hostname="test",
        authenticator=authenticate,
        auth_require_tls=scheme == "smtp",  # aiosmtpd counts only STARTTLS as TLS
        **{tls_option: context},
    )
    controller.start()
    try:
        assert "CERTIFICATE_VERIFY_FAILED" in send_digest("p%3Ass").detail
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_file))
        assert send_digest("wrong").detail == "localhost answered 535"
        assert send_digest("p%3Ass").result == "passed"
    finally:
        controller.stop()
    assert [envelope.rcpt_tos for envelope in envelopes] == [["bo@shop.test"]]
