"""Every setting, read from the environment. docs/configuration.md describes them."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nistor.cache import get_cache_directory
from nistor.errors import InputError
from nistor.model import Access

WRAPPER_KINDS = ("whitespace", "cast", "case_fold", "coalesce")
HISTORY_DAYS = 90
GOOGLE_ISSUER = "https://accounts.google.com"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
SMTP_MODES = {"smtp": "starttls", "smtps": "ssl", "smtp+plain": "insecure"}

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*")
_REQUIRED_WITH = {
    "oidc_issuer": ("oidc_client_id",),
    "oidc_client_id": ("oidc_client_secret", "sign_on_domains", "public_url"),
    "iap_audience": ("sign_on_domains",),
    "smtp_url": ("smtp_from", "notify_email_domains"),
    "notify_email_domains": ("smtp_url",),
}
_NEO4J_SCHEMES = {f"{base}{tls}" for base in ("bolt", "neo4j") for tls in ("", "+s", "+ssc")}


def parse_duration(text: str) -> float:
    """Seconds. A bare number is seconds too.

    >>> parse_duration("1h30m"), parse_duration("45")
    (5400.0, 45.0)
    """
    plain = text.strip().lower()
    if plain[-1:].isdigit():
        plain += "s"
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in _DURATION_PART.findall(plain))
    if _DURATION_PART.sub("", plain) or not 0 < seconds <= 366 * 86400:
        raise InputError(f"{text!r} is not a duration such as 30s, 5m or 1h30m, up to a year")
    return seconds


def _parse_bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9][0-9_]{0,24}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?", text.lower())
    if match:
        power = " kmgt".index(match[2] or " ")
        count = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if 0 < count < 2**63:
            return count
    raise ValueError(f"{text!r} is not a size such as 5000000, 16MiB or 30GB")


def _parse_memory(text: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]*[mg]", text.lower()):
        raise ValueError(f"{text!r} is not an amount of memory such as 512m or 4g")
    return text.lower()


def _parse_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"[^\s,;]+", text.lower())))


def _parse_hosts(text: str) -> tuple[str, ...]:
    if "/" in text:
        raise ValueError("give host names such as hooks.example.com, with no scheme or path")
    return _parse_names(text)


def _parse_domains(text: str) -> tuple[str, ...]:
    names = tuple(name.removeprefix("@") for name in _parse_names(text))
    if not all(re.fullmatch(r"[\w.-]+", name) for name in names):
        raise ValueError("give whole domains such as example.com")
    return names


def _parse_accounts(text: str) -> tuple[str, ...]:
    if not all("@" in name for name in _parse_names(text)):
        raise ValueError("give a service account's email address")
    return _parse_names(text)


def _parse_sender(text: str) -> str:
    if not re.fullmatch(r"[\w.+-]+@[\w-]+(\.[\w-]+)+", text):
        raise ValueError("give an address such as nistor@example.com")
    return text


def _parse_column(text: str) -> str:
    if not re.fullmatch(r"\w{1,300}", text):
        raise ValueError(f"{text!r} is not the name of a top-level column")
    return text


def _parse_kinds(text: str) -> tuple[str, ...]:
    names = set(_parse_names(text))
    if unknown := names - {"all", *WRAPPER_KINDS}:
        raise ValueError(f"{min(unknown)!r} is not one of all, {', '.join(WRAPPER_KINDS)}")
    return tuple(kind for kind in WRAPPER_KINDS if names & {kind, "all"})


# The next five parsers never quote their text, which may hold a password.
def _parse_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give an address that starts with http:// or https://")
    return text.rstrip("/")


def _parse_secure_url(text: str) -> str:
    parts = urlsplit(_parse_url(text))
    if parts.scheme != "https" and parts.hostname not in LOOPBACK:
        raise ValueError("give an address that starts with https://")
    return _parse_url(text)


def _parse_smtp_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in SMTP_MODES and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("give an address such as smtp://USER:PASSWORD@HOST:587, percent-encoded")
    if parts.scheme == "smtp+plain" and parts.password and parts.hostname not in LOOPBACK:
        raise ValueError("smtp+plain would send the password in the clear")
    return text


def _parse_neo4j_uri(text: str) -> str:
    parts = urlsplit(text)
    if parts.username is not None:
        raise ValueError("put the user in NEO4J_USER and the password in NEO4J_PASSWORD")
    if parts.scheme not in _NEO4J_SCHEMES or not parts.hostname or parts.port == 0:
        raise ValueError("give an address such as bolt://localhost:7687 or neo4j+s://HOST")
    return text


def _parse_token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("a token is ASCII with no spaces")
    return text


def _parse_with(parse: Callable[[str], object]) -> BeforeValidator:
    """Apply `parse` to a variable's text. A value that Python code passes is only type-checked."""
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


def _read_from(*variables: str) -> Any:
    """Override the variable's name. Of several that are set, the first wins."""
    return Field(validation_alias=AliasChoices(*variables))


def _derive_push_audience(values: dict[str, Any]) -> str | None:
    # Never taken from the request, whose Host header is the caller's to choose.
    if values["ledger_push_accounts"] and values["public_url"]:
        return f"{values['public_url']}/api/v1/ledger/events"
    return None


_SECRET = Field(repr=False)
_LOWERCASE = _parse_with(str.lower)
type _Path = Annotated[Path, _parse_with(lambda text: Path(text).expanduser().absolute())]
type _Seconds = Annotated[float, _parse_with(parse_duration)]
type _Bytes = Annotated[int, _parse_with(_parse_bytes)]
type _Memory = Annotated[str, _parse_with(_parse_memory)]
type _Url = Annotated[str, _parse_with(_parse_url)]
type _SecureUrl = Annotated[str, _parse_with(_parse_secure_url)]
type _Token = Annotated[str, _parse_with(_parse_token)]
type _Column = Annotated[str, _parse_with(_parse_column)]
type _Hosts = Annotated[tuple[str, ...], _parse_with(_parse_hosts)]
type _Domains = Annotated[tuple[str, ...], _parse_with(_parse_domains)]
type _Accounts = Annotated[tuple[str, ...], _parse_with(_parse_accounts)]
type _Kinds = Annotated[tuple[str, ...], _parse_with(_parse_kinds)]


class Settings(BaseModel):
    """A field's variable is NISTOR_ and its name, unless `_read_from` gives another."""

    model_config = ConfigDict(
        frozen=True,
        validate_by_name=True,
        alias_generator=lambda name: f"NISTOR_{name.upper()}",
    )

    neo4j_uri: Annotated[str | None, _parse_with(_parse_neo4j_uri), _read_from("NEO4J_URI")] = None
    neo4j_user: Annotated[str, _read_from("NEO4J_USER", "NEO4J_USERNAME")] = "neo4j"
    neo4j_password: Annotated[str, _SECRET, _read_from("NEO4J_PASSWORD")] = ""
    neo4j_database: Annotated[str, _read_from("NEO4J_DATABASE")] = "neo4j"

    home: _Path = Field(default_factory=lambda: platformdirs.user_data_path("nistor"))
    cache: Annotated[Path, _parse_with(get_cache_directory)] = Field(
        default_factory=lambda: get_cache_directory("")
    )
    java_home: Annotated[_Path | None, _read_from("JAVA_HOME")] = None
    maven_mirror: Annotated[_Url | None, _SECRET] = None
    neo4j_heap: _Memory = "2g"
    neo4j_page_cache: _Memory = "1g"

    host: str = "127.0.0.1"
    # Kubernetes sets NISTOR_PORT itself beside a service called nistor.
    port: Annotated[int | None, Field(ge=0, le=65535), _read_from("NISTOR_HTTP_PORT")] = None
    public_url: _Url | None = None
    allowed_hosts: _Hosts = ()
    admin_token: Annotated[_Token | None, _SECRET] = None
    token: Annotated[_Token | None, _SECRET] = None  # what commands send to a server
    query_timeout: _Seconds = 30
    max_body_bytes: _Bytes = 16 * 2**20
    max_in_flight: Annotated[int, Field(ge=1, le=100_000)] = 96
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _LOWERCASE] = "info"
    # Without one, text on a terminal and JSON elsewhere.
    log_format: Annotated[Literal["json", "text"] | None, _LOWERCASE] = None
    lease_seconds: _Seconds = 30
    history_days: Annotated[int, Field(ge=0, le=36_500)] = HISTORY_DAYS

    oidc_issuer: _SecureUrl = GOOGLE_ISSUER
    oidc_client_id: str | None = None
    oidc_client_secret: Annotated[str | None, _SECRET] = None
    oidc_domain_claim: str = "hd"
    iap_audience: str | None = None
    iap_keys_url: _SecureUrl = "https://www.gstatic.com/iap/verify/public_key-jwk"
    sign_on_domains: _Domains = ()
    sign_on_token_seconds: Annotated[_Seconds, _read_from("NISTOR_SIGN_ON_TOKEN_LIFETIME")] = (
        30 * 86400
    )

    relaxed_passthrough: Annotated[bool, _read_from("SAME_FIELD_RELAXED_PASSTHROUGH_ENABLED")] = (
        True
    )
    passthrough_kinds: Annotated[_Kinds, _read_from("SAME_FIELD_PASSTHROUGH_KINDS")] = WRAPPER_KINDS
    castor_links_enabled: Annotated[bool, _read_from("LINEAGE_CASTOR_LINKS_ENABLED")] = True

    scheduler_enabled: bool = True
    webhook_allowed_hosts: _Hosts = ()
    webhook_secret: Annotated[str | None, _SECRET] = None
    bigquery_project: str | None = None
    bigquery_endpoint: _Url | None = None
    check_max_bytes: _Bytes = 10 * 10**9
    price_per_tib: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 6.25

    notify_file: _Path | None = None
    notify_allowed_hosts: _Hosts = ("hooks.slack.com", "chat.googleapis.com")
    notify_email_domains: _Domains = ()
    notify_wait_seconds: Annotated[_Seconds, _read_from("NISTOR_NOTIFY_WAIT")] = 60
    smtp_url: Annotated[str | None, _parse_with(_parse_smtp_url), _SECRET] = None
    smtp_from: Annotated[str | None, _parse_with(_parse_sender)] = None

    ledger_enabled: Annotated[bool, _read_from("LINEAGE_LEDGER_ENABLED")] = False
    ledger_retention_days: Annotated[
        int, Field(ge=1, le=36_500), _read_from("LINEAGE_LEDGER_RETENTION_DAYS")
    ] = 90
    ledger_push_accounts: Annotated[_Accounts, _read_from("LINEAGE_LEDGER_PUSH_ACCOUNT")] = ()
    ledger_push_audience: Annotated[str | None, _read_from("LINEAGE_LEDGER_PUSH_AUDIENCE")] = Field(
        default_factory=_derive_push_audience
    )
    ledger_push_certs_url: Annotated[_Url, _read_from("LINEAGE_LEDGER_PUSH_CERTS_URL")] = (
        "https://www.googleapis.com/oauth2/v1/certs"
    )
    row_trace_probes_enabled: Annotated[bool, _read_from("ROW_TRACE_BQ_PROBES_ENABLED")] = False
    row_trace_max_scan_bytes: Annotated[_Bytes, _read_from("ROW_TRACE_MAX_SCAN_BYTES")] = 30 * 10**9
    load_id_column: Annotated[_Column, _read_from("ROW_TRACE_LOAD_ID_COLUMN")] = "SYS_LOAD_ID"
    ingestion_ref_column: Annotated[_Column, _read_from("ROW_TRACE_INGESTION_REF_COLUMN")] = (
        "SYS_INGESTION_REF"
    )
    row_key_hash_column: Annotated[_Column, _read_from("ROW_TRACE_ROW_KEY_HASH_COLUMN")] = (
        "SYS_ROW_KEY_HASH"
    )
    updated_at_column: Annotated[_Column, _read_from("ROW_TRACE_UPDATED_AT_COLUMN")] = (
        "SYS_UPDATED_AT"
    )

    @classmethod
    def from_env(cls, env: Mapping[str, str] = os.environ) -> Self:
        """An empty variable counts as unset, since compose passes unset ones on that way."""
        values = {
            name: text if name == "NEO4J_PASSWORD" else text.strip()
            for name, text in env.items()
            if text.strip()
        }
        try:
            settings = cls.model_validate(values, by_name=False)
        except ValidationError as error:
            first = error.errors()[0]
            # Only a parser knows whether it may quote the value, which may be a secret.
            cause = first.get("ctx", {}).get("error") or f"{first['msg']}; got {first['input']!r}"
            raise InputError(f"{first['loc'][0]}: {cause}") from None
        settings._check_combinations()
        return settings

    @classmethod
    def list_variables(cls, field: str) -> list[str]:
        alias = cls.model_fields[field].validation_alias
        return list(map(str, alias.choices if isinstance(alias, AliasChoices) else [alias]))

    @property
    def same_field_kinds(self) -> tuple[str, ...]:
        return self.passthrough_kinds if self.relaxed_passthrough else ()

    @property
    def notifies(self) -> bool:
        return bool(self.notify_file or self.smtp_url)

    def bigquery_access(self) -> Access:
        """The backend's own way into BigQuery."""
        # Credentials never travel in the clear, and an emulator wants none.
        anonymous = bool(self.bigquery_endpoint and self.bigquery_endpoint.startswith("http://"))
        return Access(self.bigquery_project or "", self.bigquery_endpoint, anonymous)

    def _check_combinations(self) -> None:
        if self.ledger_push_accounts and not self.ledger_push_audience:
            raise InputError(
                "LINEAGE_LEDGER_PUSH_ACCOUNT needs LINEAGE_LEDGER_PUSH_AUDIENCE "
                "or NISTOR_PUBLIC_URL"
            )
        for field, required in _REQUIRED_WITH.items():
            missing = [self.list_variables(name)[0] for name in required if not getattr(self, name)]
            if missing and field in self.model_fields_set:
                raise InputError(f"{self.list_variables(field)[0]} needs {' and '.join(missing)}")
        if self.oidc_issuer == GOOGLE_ISSUER and self.oidc_domain_claim != "hd":
            # Anyone can open a private Google account under a company's address, and keep it.
            raise InputError("NISTOR_OIDC_DOMAIN_CLAIM: with Google, only `hd` proves a domain")
