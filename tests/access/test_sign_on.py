"""Single sign-on, against a loopback provider that signs whatever a test tells it to."""

import base64
import hashlib
import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, OctKey, RSAKey
from joserfc.jws import JWSRegistry

from nistor.access import signed_tokens
from nistor.access.providers import IAP_HEADER, IAP_ISSUER, OpenId
from nistor.access.sign_on import Identity, admit
from nistor.access.signed_tokens import AuthenticationError
from nistor.access.users import create_user, list_users
from nistor.errors import ForbiddenError, InputError, UnavailableError
from nistor.operations.backup import export_to, import_from
from nistor.settings import Settings
from tests.sources.loopback import Reply, serving
from tests.support.database import clear

AUDIENCE = "/projects/1/global/backendServices/2"
KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "rsa"}) for _ in range(2))
IAP_KEY, OTHER_IAP_KEY = (ECKey.generate_key("P-256", {"kid": "ec"}) for _ in range(2))
ANA = {"sub": "101", "email": "Ana@shop.test", "hd": "shop.test"}
ALGORITHMS = {"RSA": "RS256", "EC": "ES256", "oct": "HS256"}


def signed(key, header=frozendict(), **claims):
    now = int(time.time())
    claims = {k: v for k, v in (ANA | {"iat": now, "exp": now + 600} | claims).items() if v}
    header = {"alg": ALGORITHMS[key.key_type], "kid": key.kid, **header}
    return jwt.encode(header, claims, key, registry=JWSRegistry(strict_check_header=False))


class Provider:
    def __init__(self, server):
        self.server, self.keys, self._grants = server, [KEY, IAP_KEY], {}
        about = {"issuer": server.url, "jwks_uri": f"{server.url}/keys"}
        about |= {
            f"{name}_endpoint": f"{server.url}/{name}"
            for name in ("authorization", "token", "userinfo")
        }
        server.route("GET /.well-known/openid-configuration", lambda _: about)
        server.route("GET /keys", lambda _: KeySet(self.keys).as_dict(private=False))
        self.user_info = {}
        server.route("GET /userinfo", self._get_user_info)
        server.route("POST /token", self._exchange)
        self.env = {
            "NISTOR_PUBLIC_URL": "http://lineage.test",
            "NISTOR_SIGN_ON_DOMAINS": "shop.test, Other.test",
            "NISTOR_OIDC_ISSUER": server.url,
            "NISTOR_OIDC_CLIENT_ID": "nistor",
            "NISTOR_OIDC_CLIENT_SECRET": "hush",
            "NISTOR_IAP_AUDIENCE": AUDIENCE,
            "NISTOR_IAP_KEYS_URL": f"{server.url}/keys",
        }

    def grant(self, address, key=KEY, **claims):
        """What the provider sends back once a user has signed in at `address`."""
        asked = dict(parse_qsl(urlsplit(address).query))
        assert (asked["scope"], asked["code_challenge_method"]) == ("openid email", "S256")
        usual = {"iss": self.server.url, "aud": asked["client_id"], "nonce": asked["nonce"]}
        self._grants[asked["nonce"][:9]] = asked, signed(key, **usual | claims)
        return {"state": asked["state"], "code": asked["nonce"][:9]}

    def _get_user_info(self, request):
        is_authorized = request.headers["Authorization"] == "Bearer a"
        return {"sub": ANA["sub"]} | self.user_info if is_authorized else Reply(401)

    def _exchange(self, request):
        asked, token = self._grants.pop(request.json["code"], ({}, None))
        digest = hashlib.sha256(request.json["code_verifier"].encode()).digest()
        if (
            request.headers["Authorization"] != f"Basic {base64.b64encode(b'nistor:hush').decode()}"
            or asked.get("code_challenge") != base64.urlsafe_b64encode(digest).decode().rstrip("=")
            or asked["redirect_uri"] != request.json["redirect_uri"]
        ):
            return Reply(400, {"error": "invalid_grant"})
        return {"access_token": "a", "token_type": "Bearer", "id_token": token}


@pytest.fixture(scope="module")
def provider():
    with serving() as server:
        yield Provider(server)


@pytest.fixture
def browser(make_client, provider):
    return lambda: make_client(role=None, **provider.env)


def start(visitor, then="/"):
    return visitor.get("/sign-on", params={"next": then}, follow_redirects=False).headers[
        "Location"
    ]


def finish(visitor, answer):
    return visitor.get("/sign-on/callback", params=answer, follow_redirects=False)


def sign_on(visitor, provider, **claims):
    return finish(visitor, provider.grant(start(visitor), **claims))


def through_proxy(visitor, key=IAP_KEY, **claims):
    visitor.headers[IAP_HEADER] = signed(key, **{"iss": IAP_ISSUER, "aud": AUDIENCE} | claims)
    return visitor


def me(client):
    return client.get("/api/v1/me")


def names(database):
    return [user.name for user in list_users(database)]


def test_a_newcomer_is_a_viewer_and_lands_on_the_page_that_they_wanted(browser, provider):
    visitor = browser()
    assert 'href="/sign-on?next=%2Fruns"' in visitor.get("/runs").text
    answer = provider.grant(start(visitor, "/runs?page=2"))
    attempt = dict(visitor.cookies)
    assert finish(visitor, answer).headers["Location"] == "/runs?page=2"
    assert me(visitor).json() == {
        "name": "ana@shop.test",
        "role": "viewer",
        "permissions": [],
        "issuer": provider.server.url,
        "email": "ana@shop.test",
    }
    again = browser()
    again.cookies = attempt
    assert finish(again, answer).status_code == 401  # a code works once
    assert finish(visitor, provider.grant(start(visitor, "//x.test"))).headers["Location"] == "/"


WRONG = {
    "audience": ({"aud": "another"}, 401, "`aud`"),
    "issuer": ({"iss": "https://elsewhere.test"}, 401, "`iss`"),
    "age": ({"exp": 1000}, 401, "exp"),
    "no expiry": ({"exp": None}, 401, "`exp`"),
    "no subject": ({"sub": None}, 401, "`sub`"),
    "shared secret": ({"key": OctKey.import_key("hush" * 8, {"kid": "rsa"})}, 401, "refused"),
    "domain": ({"hd": "shop.test.elsewhere.test"}, 403, "no domain"),
    "private account": ({"hd": None, "email_verified": True}, 403, "no domain"),
}
WRONG_ID_TOKEN = WRONG | {
    "signature": ({"key": OTHER_KEY}, 401, "bad signature"),
    "nonce": ({"nonce": "another"}, 401, "`nonce`"),
    "no nonce": ({"nonce": None}, 401, "`nonce`"),
    "party": ({"aud": ["nistor", "another"], "azp": "another"}, 401, "`azp`"),
}
WRONG_HEADER = WRONG | {
    "signature": ({"key": OTHER_IAP_KEY}, 401, "bad signature"),
    "algorithm": ({"key": KEY}, 401, "refused"),
}


@pytest.mark.parametrize("fault", WRONG_ID_TOKEN)
def test_a_wrong_id_token_signs_nobody_on(browser, provider, database, fault):
    (claims, status, cause), visitor = WRONG_ID_TOKEN[fault], browser()
    refusal = sign_on(visitor, provider, **claims)
    assert (refusal.status_code, cause in refusal.text) == (status, True)
    assert (me(visitor).status_code, names(database)) == (401, ["admin"])


@pytest.mark.parametrize("fault", WRONG_HEADER)
def test_a_wrong_header_from_the_proxy_signs_nobody_on(browser, database, fault):
    claims, status, cause = WRONG_HEADER[fault]
    refusal = me(through_proxy(browser(), **claims))
    assert (refusal.status_code, cause in refusal.text, names(database)) == (
        status,
        True,
        ["admin"],
    )


def test_with_a_wrong_state_the_code_is_never_sent_to_the_provider(browser, provider):
    visitor, other = browser(), browser()
    answer, before = provider.grant(start(visitor)), len(provider.server.seen("/token"))
    assert finish(other, answer).status_code == 401  # it has no cookie
    start(other)
    assert finish(other, answer).status_code == 401  # it has another
    for wrong in ({"state": "é"}, {"state": ""}, {"code": "", "error": "access_denied"}):
        assert finish(visitor, answer | wrong).status_code == 401
    assert len(provider.server.seen("/token")) == before
    assert finish(visitor, answer).status_code == 303


def test_a_user_is_known_by_issuer_and_subject_and_never_by_name(browser, provider, database):
    create_user(database, "ana@shop.test", "tenant-admin")

    def who(**claims):
        sign_on(visitor := browser(), provider, **claims)
        return me(visitor).json()["name"], me(visitor).json()["role"]

    assert who() == who(email="ana.new@other.test") == ("ana@shop.test-2", "viewer")
    assert who(sub="102") == ("ana@shop.test-3", "viewer")
    assert me(through_proxy(browser())).json()["name"] == "ana@shop.test-4"
    assert who(sub="103", email="<b>/x@shop.test")[0] == "_b__x@shop.test"


def test_first_requests_that_race_make_one_user(database):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: admit(database, Identity("i", "s", "a@b"), 60), range(4)))
    assert names(database) == ["a@b"]


def test_the_proxy_signs_on_but_not_for_another_site(browser, make_client):
    visitor, tokens = through_proxy(browser()), "/api/v1/users/ana@shop.test/tokens"
    visitor.cookies = {"nistor_session": "one that has ended"}
    assert visitor.get("/").status_code == 200
    assert visitor.post(tokens, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert visitor.post(tokens, headers={"Sec-Fetch-Site": "same-origin"}).status_code == 201
    unsigned = {"x-goog-authenticated-user-email": "accounts.google.com:ana@shop.test"}
    for headers in (unsigned, {IAP_HEADER: "a.b.c"}, {IAP_HEADER: "e30.W10."}):
        assert browser().get("/api/v1/me", headers=headers).status_code == 401
    not_set_up = make_client(role=None)
    assert me(through_proxy(not_set_up)).status_code == 401
    assert not_set_up.get("/sign-on").status_code == 404


def test_a_token_expires_and_cannot_make_a_longer_one(browser, client, database):
    tokens = "/api/v1/users/ana@shop.test/tokens"
    first, program = through_proxy(browser()).post(tokens).json(), browser()
    left = datetime.fromisoformat(first["expires_at"]) - datetime.now(UTC)
    assert timedelta(days=29) < left <= timedelta(days=30)
    program.headers["Authorization"] = f"Bearer {first['token']}"
    assert program.post(tokens).json()["expires_at"] == first["expires_at"]
    assert (console := browser()).post("/sign-in", data=first).status_code == 200

    database.run_statement(
        "MATCH (t:Token {user: 'ana@shop.test'}), (u:User {name: t.user}) "
        "SET t.expires_at = datetime(), u.tokens_until = datetime()"
    )
    assert [me(each).status_code for each in (program, console, client)] == [401, 401, 200]
    assert client.post(tokens).status_code == 409


def test_shutting_out_holds_at_once_and_through_an_export(browser, provider, client, database):
    user, visitor, program = "/api/v1/users/ana@shop.test", browser(), browser()
    sign_on(visitor, provider)
    program.headers["Authorization"] = f"Bearer {client.post(f'{user}/tokens').json()['token']}"
    assert me(through_proxy(browser(), email="bo@shop.test")).status_code == 200
    for name in ("ana", "bo"):
        client.put(f"/api/v1/users/{name}@shop.test/shut_out")
    assert [me(visitor).status_code, me(program).status_code] == [401, 401]
    assert me(through_proxy(browser(), email="renamed@shop.test")).status_code == 403
    client.delete(f"{user}/shut_out")
    assert me(visitor).status_code == 401
    client.put(f"{user}/shut_out")

    export_to(database, file := io.BytesIO())
    clear(database)
    import_from(database, file.getvalue().decode().splitlines(), "export")
    assert sign_on(visitor, provider).status_code == 403
    client.delete(f"{user}/shut_out")
    assert sign_on(visitor, provider).status_code == 303


def identify(provider, open_id, **claims):
    return open_id.identify("attempt", **provider.grant(open_id.address("attempt"), **claims))


def test_a_provider_without_hd_must_have_verified_the_address(provider):
    open_id = OpenId(Settings.from_env(provider.env | {"NISTOR_OIDC_DOMAIN_CLAIM": "email"}), "/")
    assert identify(provider, open_id, hd=None, email_verified=True).subject == "101"
    for claims in ({}, {"email_verified": "false"}, {"email_verified": True, "email": "a@b.test"}):
        with pytest.raises(ForbiddenError):
            identify(provider, open_id, **claims)


@pytest.mark.parametrize(
    ("user_info", "error"),
    [
        ({"email": "ana@shop.test", "email_verified": True}, None),
        ({"email": "ana@shop.test", "email_verified": False}, ForbiddenError),
        ({"email": "ana@elsewhere.test", "email_verified": True}, ForbiddenError),
        ({"email_verified": True}, ForbiddenError),
        ({"sub": "102", "email": "ana@shop.test", "email_verified": True}, AuthenticationError),
    ],
)
def test_okta_verifies_the_address_only_in_user_info(provider, monkeypatch, user_info, error):
    open_id = OpenId(Settings.from_env(provider.env | {"NISTOR_OIDC_DOMAIN_CLAIM": "email"}), "/")
    monkeypatch.setattr(provider, "user_info", user_info)
    with pytest.raises(error) if error else nullcontext():
        assert identify(provider, open_id, hd=None).email == "ana@shop.test"


def test_a_private_or_large_header_is_accepted(provider):
    open_id = OpenId(Settings.from_env(provider.env), "/")
    header = {"tenant": "shop", "x5c": ["A" * 4000]}
    assert identify(provider, open_id, header=header).subject == "101"


def test_a_new_key_is_fetched_but_not_for_every_token_and_an_outage_is_no_refusal(monkeypatch):
    with serving() as server, serving() as elsewhere:
        provider, new = Provider(server), ECKey.generate_key("P-256", {"kid": "new"})
        open_id = OpenId(Settings.from_env(provider.env), "/")
        identify(provider, open_id)
        provider.keys = [new]
        with pytest.raises(AuthenticationError):
            identify(provider, open_id, key=new)
        assert len(server.seen("/keys")) == 1
        monkeypatch.setattr(signed_tokens, "_RETRY_SECONDS", 0)
        assert identify(provider, open_id, key=new).email == "ana@shop.test"

        for fault in (Reply(503), Reply(307, headers={"Location": elsewhere.url})):
            server.fail("/token", fault, times=1)
            with pytest.raises(UnavailableError):
                identify(provider, open_id, key=new)
        assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"NISTOR_SIGN_ON_DOMAINS": ""}, "needs NISTOR_SIGN_ON_DOMAINS"),
        ({"NISTOR_SIGN_ON_DOMAINS": "*"}, "whole domains"),
        ({"NISTOR_PUBLIC_URL": ""}, "needs NISTOR_PUBLIC_URL"),
        ({"NISTOR_OIDC_ISSUER": "http://id.test"}, "https://"),
        ({"NISTOR_OIDC_ISSUER": "", "NISTOR_OIDC_DOMAIN_CLAIM": "email"}, "only `hd`"),
    ],
)
def test_settings_that_would_let_anyone_in_are_refused(provider, change, message):
    with pytest.raises(InputError, match=message):
        Settings.from_env(provider.env | change)
    assert "hush" not in repr(Settings.from_env(provider.env))
