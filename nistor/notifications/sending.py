"""Sends a digest by Slack, Google Chat or SMTP, with its id where the protocol has one."""

import smtplib
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate
from html import escape
from urllib.parse import unquote, urlsplit
from uuid import UUID

from msgspec import json

from nistor.notifications.addresses import AddressBook
from nistor.notifications.deliveries import Digest
from nistor.notifications.messages import message
from nistor.operations.http_post import post_json
from nistor.operations.model import Outcome
from nistor.operations.notices import Channel
from nistor.settings import SMTP_MODES, Settings

_TIMEOUT_SECONDS = 45
_SMTP_PORTS = {"starttls": 587, "ssl": 465, "insecure": 25}


def _as_code(text: str) -> str:
    """Chat reads no formatting in code. `<users/all>` has no escape there, so it loses its `<`."""
    return "`" + text.replace("`", "'").replace("<", "\u2039") + "`"


# How users' text is quoted, and the most characters that a body may have.
_STYLES: dict[Channel, tuple[Callable[[str], str], int]] = {
    "slack": (lambda text: escape(text, quote=False), 3500),
    "google_chat": (_as_code, 3500),
    "email": (str, 30_000),
}


def send(digest: Digest, book: AddressBook, settings: Settings) -> Outcome:
    channel, name = digest.recipient
    subject, body = message(digest.deliveries, settings.public_url, *_STYLES[channel])
    if channel == "email" and book.may_mail(name):
        return _send_email(_build_email(digest, subject, body, settings), settings)
    url = book.webhook(digest.recipient)
    if url is None:
        return Outcome("refused", "the settings no longer give this recipient an allowed address")
    payload: dict[str, object]
    if channel == "slack":
        # An incoming webhook has no idempotency key, so only the reader can discard a duplicate.
        title = f"{subject} (possible duplicate)" if digest.may_be_duplicate else subject
        attachment = {"fallback": title, "title": title, "text": body}
        payload = {"mrkdwn": False, "attachments": [attachment]}
    else:
        url = url.copy_set_param("requestId", str(UUID(digest.id)))
        payload = {"text": f"{subject}\n{body}"}
    return post_json(url, json.encode(payload), {}, _TIMEOUT_SECONDS)


def _build_email(digest: Digest, subject: str, body: str, settings: Settings) -> EmailMessage:
    sender = settings.smtp_from or ""
    email = EmailMessage()
    email["From"] = f"Nistor <{sender}>"
    email["To"] = digest.recipient.name
    email["Subject"] = subject
    email["Date"] = formatdate(usegmt=True)
    email["Message-ID"] = f"<{digest.id}@{sender.rpartition('@')[2]}>"
    email.set_content(body, cte="quoted-printable")
    return email


def _send_email(email: EmailMessage, settings: Settings) -> Outcome:
    server = urlsplit(settings.smtp_url or "")
    mode, host = SMTP_MODES[server.scheme], server.hostname or ""
    port, context = server.port or _SMTP_PORTS[mode], ssl.create_default_context()
    is_submitted = False
    try:
        with closing(
            smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_SECONDS, context=context)
            if mode == "ssl"
            else smtplib.SMTP(host, port, timeout=_TIMEOUT_SECONDS)
        ) as client:
            if mode == "starttls":
                client.starttls(context=context)
            if server.username and server.password:
                client.login(unquote(server.username), unquote(server.password))
            is_submitted = True
            client.send_message(email)
            with suppress(OSError):  # the server has accepted the message, even if QUIT fails
                client.quit()
    except smtplib.SMTPResponseException as error:
        return Outcome("error", f"{host} answered {error.smtp_code}", is_rejected=True)
    except smtplib.SMTPRecipientsRefused as error:
        ((code, _),) = error.recipients.values()
        return Outcome("error", f"{host} answered {code} to the recipient", is_rejected=True)
    except OSError as error:
        return Outcome("error", f"{host}: {error}", is_rejected=not is_submitted)
    return Outcome("passed", "sent")
