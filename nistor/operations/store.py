"""What the modules that read and change stored records share."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta

import msgspec

from nistor.operations.model import Rule
from nistor.store.database import Database, Transaction

_RULE = msgspec.json.Decoder(Rule)


def lock(tx: Transaction) -> None:
    """Call it before reading what is to be changed: in Neo4j, reading takes no lock."""
    tx.rows("operations/lock")


def prune(database: Database, query: str, kept: timedelta) -> None:
    """Runs a query that deletes a batch of the records older than `kept`, until none is left."""
    before = datetime.now(UTC) - kept
    while database.write(query, before=before)[0]["deleted"]:
        pass


def decode_rule(definition: str) -> Rule:
    return _RULE.decode(definition)


def all_rules(tx: Transaction) -> list[Rule]:
    """Highest priority first."""
    return [decode_rule(definition) for definition in tx.value("operations/rules")]


def new_id() -> str:
    return secrets.token_hex(8)


def derived_id(*parts: str) -> str:
    """The same parts give the same id, so that telling Nistor something twice stores it once."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]
