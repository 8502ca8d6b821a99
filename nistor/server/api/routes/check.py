"""What the pre-merge check asks of the server, and the check of one piece of SQL."""

from litestar import get, post
from litestar.params import JSONBody

from nistor.answers.snapshot import take
from nistor.answers.sql.check import SqlCheck, SqlQuestion, check_sql
from nistor.estate.snapshot import Snapshot
from nistor.server.api.inject import BaseUrl, Db


@get("/check/snapshot", tags=["Impact"], sync_to_thread=True)
def get_snapshot(database: Db) -> Snapshot:
    """Every source's last good report, for `nistor check --server` and `nistor snapshot`."""
    return take(database)


@post("/check/sql", tags=["Impact"], status_code=200, sync_to_thread=True)
def post_sql(database: Db, base_url: BaseUrl, data: JSONBody[SqlQuestion]) -> SqlCheck:
    """Judges SQL against the published estate. It runs nothing and changes nothing."""
    return check_sql(database, data, base_url)
