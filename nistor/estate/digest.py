"""Short content hashes, which decide what is parsed and written again."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec

encode = msgspec.msgpack.Encoder(order="deterministic").encode


def digest(value: object) -> str:
    data = value if isinstance(value, bytes) else encode(value)
    return hashlib.blake2b(data, digest_size=10).hexdigest()


@cache
def code_version() -> str:
    """Changes with any edit of Nistor's code, so an upgrade redoes cached work."""
    package = Path(__file__).parent.parent
    files = sorted([*package.rglob("*.py"), *package.glob("sql/library/*.txt")])
    return digest([version("sqlglot"), *(file.read_bytes() for file in files)])
