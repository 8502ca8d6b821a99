"""The `webhook` executor: a signed POST, to a host that the administrator has allowed."""

import hashlib
import hmac
import time
from collections.abc import Iterable

import httpx
import msgspec

from nistor.errors import InputError
from nistor.operations.http_post import post_json
from nistor.operations.model import Action, Outcome, Webhook
from nistor.settings import Settings


def check_url(url: str, settings: Settings) -> httpx.URL:
    """The address as the client will read it, so that no other host can hide in it."""
    try:
        parsed = httpx.URL(url)
        host = parsed.raw_host.decode().lower()
    except httpx.InvalidURL, ValueError:
        raise InputError("executor.url: is not a valid URL") from None
    if parsed.scheme not in ("http", "https") or not host or (parsed.port or 0) > 65535:
        raise InputError("executor.url: must start with http:// or https:// and name a host")
    if parsed.userinfo:
        raise InputError("executor.url: must hold no password; verify the signature instead")
    if not is_allowed(parsed, settings.webhook_allowed_hosts):
        raise InputError(f"executor.url: {host_of(parsed)} is not in NISTOR_WEBHOOK_ALLOWED_HOSTS")
    if not settings.webhook_secret:
        raise InputError("webhooks are signed, so NISTOR_WEBHOOK_SECRET must be set")
    return parsed


def host_of(url: httpx.URL) -> str:
    """With its port."""
    host = url.raw_host.decode().lower()
    name = f"[{host}]" if ":" in host else host
    return f"{name}:{url.port or (443 if url.scheme == 'https' else 80)}"


def is_allowed(url: httpx.URL, allowed_hosts: Iterable[str]) -> bool:
    spellings = (host_of(url), host_of(url).rpartition(":")[0])
    return any(
        spelling.endswith(entry[1:]) if entry.startswith("*.") else spelling == entry
        for entry in allowed_hosts
        for spelling in spellings
    )


def call_webhook(webhook: Webhook, action: Action, settings: Settings, timeout: float) -> Outcome:
    try:
        url = check_url(webhook.url, settings)  # the list may have changed since the rule was saved
    except InputError as error:
        return Outcome("refused", str(error))
    body = msgspec.json.encode(action)
    timestamp = str(int(time.time()))
    signature = hmac.new(
        (settings.webhook_secret or "").encode(), f"{timestamp}.".encode() + body, hashlib.sha256
    )
    headers = {
        "Idempotency-Key": action.id,
        "X-Nistor-Timestamp": timestamp,
        "X-Nistor-Signature": f"sha256={signature.hexdigest()}",
    }
    return post_json(url, body, headers, timeout)
