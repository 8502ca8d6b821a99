"""The published estate as one value, for a check that runs elsewhere."""

import base64
import zlib
from datetime import UTC, datetime

from msgspec import structs

from nistor.answers.lineage import assets
from nistor.compiler.buckets import stored_cache
from nistor.compiler.gather import published_reports
from nistor.errors import UnavailableError
from nistor.estate.digest import code_version, encode
from nistor.estate.queries import without_accounts
from nistor.estate.snapshot import Snapshot
from nistor.store.database import Database, Generation

_TIMEOUT = 120  # every report is unpacked inside the read


def take(database: Database) -> Snapshot:
    def state(graph: Generation) -> Snapshot:
        return Snapshot(
            generation=graph.number,
            sources=list(map(without_accounts, published_reports(graph))),
            owners=dict(graph.value("read/owners")),
            tables=tuple(graph.value("read/table_ids", types=list(assets.TABLE_TYPES))),
            health=assets.health(graph),
        )

    published = database.answer(state, _TIMEOUT)
    if not published.generation:
        raise UnavailableError("the first compile has not been published yet")
    return structs.replace(
        published,
        taken_at=datetime.now(UTC),
        # A result is used only for the inputs that it came from, so the cache may be of any run.
        cache_version=code_version(),
        cache=base64.b64encode(zlib.compress(encode(stored_cache().load(database)), 1)).decode(),
    )
