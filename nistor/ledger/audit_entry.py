"""The parts of a Cloud Audit Logs entry that the ledger reads. Google leaves out what is empty."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

type Count = Annotated[int, Meta(ge=0, lt=2**48)]
type Name = Annotated[str, Meta(max_length=2000)]


class _Part(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Task(_Part, frozen=True):
    """The configuration of a query, a load or a copy."""

    destination_table: str | None = None
    write_disposition: str = ""
    statement_type: str | None = None
    source_tables: tuple[str, ...] = ()
    source_tables_truncated: bool = False
    source_uris: tuple[str, ...] = ()


class JobConfig(_Part, frozen=True):
    query_config: Task | None = None
    load_config: Task | None = None
    table_copy_config: Task | None = None
    labels: dict[str, str] = {}

    @property
    def task(self) -> Task | None:
        return self.query_config or self.load_config or self.table_copy_config


class JobStatus(_Part, frozen=True):
    job_state: str | None = None
    error_result: dict[str, Any] | None = None


class QueryStats(_Part, frozen=True):
    referenced_tables: tuple[str, ...] = ()
    referenced_views: tuple[str, ...] = ()
    output_row_count: Count | None = None
    total_billed_bytes: Annotated[int, Meta(ge=0, lt=2**56)] | None = None


class JobStats(_Part, frozen=True):
    start_time: str | None = None
    end_time: str | None = None
    parent_job_name: Name | None = None
    query_stats: QueryStats | None = None


class Job(_Part, frozen=True):
    job_name: Name = ""
    job_config: JobConfig = JobConfig()
    job_status: JobStatus = JobStatus()
    job_stats: JobStats = JobStats()


class JobEvent(_Part, frozen=True):
    job: Job = Job()
    after: str | None = None


class DataChange(_Part, frozen=True):
    inserted_rows_count: Count | None = None
    deleted_rows_count: Count | None = None
    truncated: bool = False
    reason: str = ""
    job_name: Name | None = None
    stream_name: str | None = None


class Table(_Part, frozen=True):
    table_name: str | None = None
    view: dict[str, Any] | None = None


class TableEvent(_Part, frozen=True):
    table: Table = Table()
    truncated: bool = False
    job_name: Name | None = None


class Metadata(_Part, frozen=True):
    job_change: JobEvent | None = None
    job_insertion: JobEvent | None = None
    table_data_change: DataChange | None = None
    table_creation: TableEvent | None = None
    table_change: TableEvent | None = None


class Authentication(_Part, frozen=True):
    principal_email: Name | None = None
    principal_subject: Name | None = None


class Status(_Part, frozen=True):
    code: int = 0


class Payload(_Part, frozen=True):
    service_name: str = "bigquery.googleapis.com"
    method_name: str = ""
    resource_name: str = ""
    status: Status = Status()
    authentication_info: Authentication = Authentication()
    metadata: Metadata = Metadata()


class Entry(_Part, frozen=True):
    payload: Payload = field(name="protoPayload", default=Payload())
    insert_id: str | None = None
    timestamp: str | None = None
