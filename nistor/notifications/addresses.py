"""Where each person is reached. A webhook's address is a secret, and never leaves this process."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple, get_args

import httpx
import msgspec
from msgspec import Struct

from nistor.errors import InputError
from nistor.operations.notices import Channel
from nistor.operations.webhook import host_of, is_allowed
from nistor.settings import LOOPBACK, Settings
from nistor.text import read_text

EVERYTHING = "*"  # the name under which an address gets every notice

_MAX_BYTES = 3_000_000
_EMAIL = re.compile(r"[\w.+'-]+@([\w-]+(?:\.[\w-]+)+)", re.ASCII)
_WEBHOOKS = {
    "slack": (r"/services(/[A-Za-z0-9]+){3}", "https://hooks.slack.com/services/T/B/TOKEN"),
    "google_chat": (
        r"/v1/spaces/[\w-]+/messages\?(?=.*\bkey=[^&])(?=.*\btoken=[^&]).*",
        "https://chat.googleapis.com/v1/spaces/SPACE/messages?key=KEY&token=TOKEN",
    ),
}


class Recipient(NamedTuple):
    channel: Channel
    name: str  # an e-mail address, or the first name under which the file lists a webhook


class _File(Struct, forbid_unknown_fields=True):
    slack: dict[str, str] = {}
    google_chat: dict[str, str] = {}
    email: dict[str, str] = {}


class AddressBook:
    """Names match in any case. Those that share an address are one recipient."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._listed: dict[str, list[tuple[str, Recipient]]] = {}  # by case-folded name
        self._webhooks: dict[Recipient, httpx.URL] = {}
        shared: dict[str, Recipient] = {}
        entries = list(_entries(settings))
        spelling_counts = Counter((channel, name.casefold()) for channel, name, _ in entries)
        for channel, name, address in entries:
            # The queue stores this key, so it keeps its case only where that distinguishes entries.
            key = name if spelling_counts[channel, name.casefold()] > 1 else name.casefold()
            try:
                recipient = shared.setdefault(address, self._add(channel, key, address))
            except InputError as error:
                raise InputError(f"{settings.notify_file}: [{channel}] {name}: {error}") from None
            self._listed.setdefault(name.casefold(), []).append((name, recipient))

    def recipients(
        self, name: str, email: str | None = None, other_users: Collection[str] = ()
    ) -> list[Recipient]:
        """Someone whom the file does not list gets mail, if they have or are named an address.

        An entry that is spelled exactly as one of `other_users` belongs to that user alone.
        """
        entries = self._listed.get(name.casefold(), ())
        if listed := [recipient for key, recipient in entries if key not in other_users]:
            return listed
        address = (email or name).lower()
        return [Recipient("email", address)] if self.may_mail(address) else []

    def may_mail(self, address: str) -> bool:
        found = _EMAIL.fullmatch(address)
        return found is not None and found[1] in self._settings.notify_email_domains

    def webhook(self, recipient: Recipient) -> httpx.URL | None:
        return self._webhooks.get(recipient)

    def _add(self, channel: Channel, name: str, address: str) -> Recipient:
        if channel == "email":
            if not self.may_mail(address.lower()):
                raise InputError("give one e-mail address, in NISTOR_NOTIFY_EMAIL_DOMAINS")
            return Recipient(channel, address.lower())
        recipient = Recipient(channel, name)
        self._webhooks[recipient] = _checked(channel, address, self._settings)
        return recipient


def _entries(settings: Settings) -> Iterator[tuple[Channel, str, str]]:
    if settings.notify_file is None:
        return
    try:
        file = msgspec.convert(tomllib.loads(read_text(settings.notify_file, _MAX_BYTES)), _File)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"{settings.notify_file}: {error}") from None
    for channel in get_args(Channel):
        for name, address in getattr(file, channel).items():
            yield channel, name, address.strip()


def _checked(channel: Channel, address: str, settings: Settings) -> httpx.URL:
    pattern, example = _WEBHOOKS[channel]
    try:
        url = httpx.URL(address)
        is_secure = url.scheme == "https" or (url.scheme == "http" and url.host in LOOPBACK)
        fits = is_secure and not url.userinfo and re.fullmatch(pattern, url.raw_path.decode())
    except httpx.InvalidURL, ValueError:
        fits = False
    if not fits:
        raise InputError(f"give an address of the form {example}")
    if not is_allowed(url, settings.notify_allowed_hosts):
        raise InputError(f"{host_of(url)} is not in NISTOR_NOTIFY_ALLOWED_HOSTS")
    return url
