"""A loopback server publishes the keys, as Google's does."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import crypt, jwt

from nistor.errors import InputError
from nistor.settings import Settings
from tests.ledger.entries import EVENTS, ON, push, query, stored
from tests.sources.loopback import serving

ACCOUNT = "push@p.iam.gserviceaccount.com"
KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))


def signed(key=KEY, key_id="k1", **changes):
    now = int(time.time())
    claims = {
        "iss": "https://accounts.google.com",
        "aud": f"https://nistor.example{EVENTS}",
        "azp": "1234",
        "email": ACCOUNT,
        "email_verified": True,
        "iat": now,
        "exp": now + 3600,
    }
    token = jwt.encode(crypt.RSASigner(key, key_id), claims | changes).decode()
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def google():
    name, now = x509.Name.from_rfc4514_string("CN=accounts.example"), datetime.now(UTC)
    certificate = x509.CertificateBuilder(name, name, KEY.public_key(), 1, now, now + timedelta(1))
    public = certificate.sign(KEY, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    with serving() as service:
        service.route("GET /certs", lambda _: {"k1": public.decode()})
        yield service


@pytest.fixture
def client(make_client, google):
    return make_client(
        role=None,
        **ON,
        NISTOR_PUBLIC_URL="https://nistor.example",
        LINEAGE_LEDGER_PUSH_ACCOUNT=ACCOUNT,
        LINEAGE_LEDGER_PUSH_CERTS_URL=f"{google.url}/certs",
    )


def test_the_configured_account_may_push_and_do_nothing_else(client, google, database):
    for name in "ab":
        assert client.post(EVENTS, json=push(query(name, 0, "t")), headers=signed()).is_success
    assert (len(stored(database)), len(google.requests)) == (2, 1)
    assert client.get("/api/v1/nodes", headers=signed()).status_code == 401


def test_any_other_token_is_refused(client, google, database):
    cases = [
        (signed(OTHER_KEY), 401),
        (signed(OTHER_KEY, "k2"), 401),
        (signed(aud="https://elsewhere.example"), 401),
        (signed(iss="https://issuer.example"), 401),
        (signed(iat=1, exp=2), 401),
        (signed(exp="soon"), 401),
        ({"Authorization": "Bearer a.b.c"}, 401),
        ({"Authorization": "Bearer W10.W10.W10"}, 401),
        (signed(email="other@p.iam.gserviceaccount.com"), 403),
        (signed(email_verified=False), 403),
    ]
    statuses = [
        client.post(EVENTS, json=query("j", 0, "t"), headers=h).status_code for h, _ in cases
    ]
    assert statuses == [status for _, status in cases]
    assert (stored(database), len(google.requests)) == ([], 1)


def test_without_googles_keys_the_push_is_to_be_tried_again(client, google):
    google.fail("certs", 500)
    assert client.post(EVENTS, json={}, headers=signed()).status_code == 503


def test_an_account_without_an_audience_is_a_wrong_setting():
    with pytest.raises(InputError, match="LINEAGE_LEDGER_PUSH_AUDIENCE"):
        Settings.from_env({"LINEAGE_LEDGER_PUSH_ACCOUNT": ACCOUNT})
