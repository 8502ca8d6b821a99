import pytest

from tests.ledger.entries import ON


@pytest.fixture
def client(make_client):
    return make_client(**ON)
