"""BigQuery's scheduled queries, from the export of `bq ls --transfer_config`."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nistor import ids
from nistor.errors import SourceError
from nistor.model import Asset, Output, Problem, Report, Script
from nistor.sources.base import FileSource, RemoteSource, Source, Tool
from nistor.sources.common.names import qualify
from nistor.sources.common.records import BadRecords, combine
from nistor.workspace.config import GoogleConfig, Project, Text
from nistor.workspace.files import convert, parse_json, read_source_text
lazy from nistor.sources.scheduled_queries.api import read_scheduled_queries

DATA_SOURCE = "scheduled_query"
_PARAMETER = re.compile(r"(\{[^{}]*\})")
_FORMAT = re.compile(r"""\|\s*\\?["'](.*?)\\?["']\s*\}""")
_ELEMENT = re.compile(r"(%E?[\d*]?.)")
_ELEMENTS = {
    **dict.fromkeys(("%Y", "%G", "%E4Y"), r"\d{4}"),
    **dict.fromkeys(("%C", "%y", "%g", "%H", "%I", "%M", "%S", "%U", "%V", "%W"), r"\d\d"),
    **dict.fromkeys(("%Q", "%u", "%w"), r"\d"),
    **dict.fromkeys(("%a", "%b", "%h"), "[A-Z][a-z]{2}"),
    **dict.fromkeys(("%A", "%B"), "[A-Z][a-z]{2,8}"),
    "%m": "(?:0[1-9]|1[0-2])",
    "%d": r"[0-3]\d",
    "%j": r"\d{3}",
    "%F": r"\d{4}-\d\d-\d\d",
    "%s": r"\d{10}",
}
_UNKNOWN_ELEMENT = r"[\w -]{1,30}"
_MAX_UNKNOWN_ELEMENTS = 3  # each multiplies the work of a match


class OwnerInfo(Struct, frozen=True):
    email: str = ""


class TransferConfig(Struct, frozen=True, rename="camel"):
    name: str = ""
    display_name: str = ""
    data_source_id: str = DATA_SOURCE
    destination_dataset_id: str = ""
    schedule: str = ""
    schedule_options_v2: dict[str, Any] = {}
    disabled: bool = False
    owner_info: OwnerInfo = OwnerInfo()
    params: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if not self.name and not self.display_name:
            raise ValueError("a transfer config needs a `name` or a `displayName`")

    @property
    def title(self) -> str:
        return self.display_name or self.name.rpartition("/")[2]

    @property
    def template(self) -> str:
        return str(self.params.get("destination_table_name_template") or "").strip()


class ScheduledQueriesConfig(GoogleConfig, frozen=True, kw_only=True, tag="scheduled_queries"):
    path: Text | None = None
    project: Project | None = None
    locations: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        if (self.path is None) == (not self.locations):
            raise ValueError("give either `path` (an export) or `locations` (the API)")


class ScheduledQueries(Tool[ScheduledQueriesConfig]):
    settings = ScheduledQueriesConfig
    rank = 40
    is_export = True

    def listed(self, entry: ScheduledQueriesConfig) -> Source:
        scan = self.scan
        if entry.path:
            path, project = scan.take(entry.path), entry.project or scan.default_project
            return ScheduledQueriesFile(entry.name or self.name_for(path), scan.root, path, project)
        (home,) = scan.projects(filter(None, [entry.project]), "project")

        def fetch(previous: Report) -> Report:
            return read_scheduled_queries(entry, home, previous)

        return RemoteSource(entry.name or f"{entry.kind}@{home}", entry.kind, fetch)

    def discover(self) -> list[Source]:
        files = (f for f in self.scan.named("scheduled_queries.json") if f not in self.scan.taken)
        return [self.listed(ScheduledQueriesConfig(path=file)) for file in files]

    def why_lost(self, path: str) -> str | None:
        return self.scan.why_unreadable(path)


class ScheduledQueriesFile(FileSource):
    kind = "scheduled_queries"

    def read(self, previous: Report | None) -> Report:
        bad = BadRecords(self.file)
        configs = configs_of(self._rows(), bad)
        if not configs and (problems := bad.report().problems):
            raise SourceError(str(problems[0]))
        return report_of(configs, self.default_project, previous or Report(), bad, self.file)

    def _rows(self) -> list[Any]:
        """Takes arrays, the API's answers or single configs, one after another."""
        text = read_source_text(self.root, self.file)
        # JSON's strings hold no line break, so this matches only between two values.
        text, breaks = re.subn(r"(?<=[\]}])(?=[ \t]*\n\s*[\[{])", ",", text)
        values = parse_json(f"[{text}]" if breaks else text, self.file, object)
        rows: list[Any] = []
        for data in values if breaks and isinstance(values, list) else [values]:
            if isinstance(data, dict):
                data = _camel_case(data)
                if data.get("nextPageToken"):
                    raise SourceError(f"{self.file}: holds only one page of the scheduled queries")
                data = data.get("transferConfigs", [data] if data else [])
            rows += convert(data, list[Any], self.file)
        return rows


def configs_of(rows: Iterable[Any], bad: BadRecords) -> list[TransferConfig]:
    spelled = (_camel_case(row) if isinstance(row, dict) else row for row in rows)
    return bad.each(spelled, TransferConfig, "the scheduled query", "displayName", "name")


def _camel_case(row: dict[str, Any]) -> dict[str, Any]:
    """Less its nulls. Python's client spells `displayName` as `display_name`."""
    return {
        re.sub(r"_([a-z])", lambda found: found[1].upper(), key): value
        for key, value in row.items()
        if value is not None
    }


def report_of(
    configs: Iterable[TransferConfig],
    project: str | None,
    previous: Report,
    bad: BadRecords,
    file: str | None = None,
) -> Report:
    # Rules, incidents and subscriptions hang on an id, so a query keeps the first that it had.
    first_ids = {_own_id(script): script.id for script in previous.scripts if _own_id(script)}
    scripts: list[Script] = []
    patterns: dict[str, set[str]] = defaultdict(set)
    for config in (c for c in configs if c.data_source_id == DATA_SOURCE):
        with bad.reading(f"the scheduled query {config.title}"):
            script = _script(config, project, file)
            for table in (output.table for output in script.outputs if "*" in output.table):
                patterns[table].add(_pattern(table, config))
            scripts.append(replace(script, id=first_ids.get(_own_id(script), script.id)))
    assets = (Asset(t, "table", name_patterns=tuple(sorted(patterns[t]))) for t in sorted(patterns))
    return combine([Report(tuple(assets), tuple(scripts)), bad.report()])


def _own_id(script: Script) -> str:
    return script.properties.get("transfer_config", "").rpartition("/")[2]


def _pattern(table: str, config: TransferConfig) -> str:
    template = config.template.partition("$")[0]
    return re.escape(table.removesuffix(wildcard_of(template))) + pattern_of(template)


def _script(config: TransferConfig, project: str | None, file: str | None) -> Script:
    place = re.match(r"projects/([^/]+)/", config.name)
    # The service names a project by its number, which no SQL uses.
    if place and not place[1].isdigit():
        project = place[1]
    query = config.params.get("query")
    outputs = _outputs(config, project)
    name = config.title
    problems = []
    if not isinstance(query, str) or not query.strip():
        problems.append(Problem("unreadable", f"the scheduled query {name} has no SQL", file))
    if any(ids.split_table(output.table) is None for output in outputs):
        message = f"the project of {outputs[0].table} is not known; set `default_project`"
        problems.append(Problem("unknown_table", message, file))
    timed = config.schedule_options_v2.get("timeBasedSchedule") or {}
    properties = {
        "schedule": config.schedule or str(timed.get("schedule", "")),
        "transfer_config": config.name,
        "disabled": "true" if config.disabled else "",
    }
    return Script(
        _schedule_id(name, config),
        query if isinstance(query, str) else "",
        type="scheduled_query",
        name=name,
        file=file,
        verbatim=False,
        default_project=project,
        outputs=outputs,
        owners=(config.owner_info.email,) if config.owner_info.email else (),
        properties={key: value for key, value in properties.items() if value},
        problems=tuple(problems),
    )


def _schedule_id(name: str, config: TransferConfig) -> str:
    """Display names repeat, so a digest of the config's own id follows."""
    own = config.name.rpartition("/")[2] or f"{name} {config.destination_dataset_id}"
    slug = re.sub(r"\W+", "_", name.lower()).strip("_")[:80]
    return ids.asset_id("schedule", f"{slug}-{hashlib.sha256(own.encode()).hexdigest()[:8]}")


def _outputs(config: TransferConfig, project: str | None) -> tuple[Output, ...]:
    """DDL, DML and scripts have no destination: their SQL names what they write."""
    if not config.template:
        return ()
    table, partition, _ = config.template.partition("$")
    # Overwriting one partition leaves the table's schema as it is.
    replaces = config.params.get("write_disposition") == "WRITE_TRUNCATE" and not partition
    name = qualify(wildcard_of(table), project, config.destination_dataset_id)
    return (Output(name) if replaces else Output(name, mode="append", strict=False),)


def wildcard_of(template: str) -> str:
    """The name of the one asset for all the tables of a destination's template.

    >>> wildcard_of("{run_date}_sales"), wildcard_of('sales_{run_date}_{run_time|"%H"}')
    ('*_sales', 'sales_*')
    """
    return re.sub(r"\*(?:[_-]*\*)+", "*", _PARAMETER.sub("*", template))


def pattern_of(template: str) -> str:
    """A regular expression for the names of a template's tables."""
    pattern = "".join(
        _parameter(part) if index % 2 else re.escape(part)
        for index, part in enumerate(_PARAMETER.split(template))
    )
    if pattern.count(_UNKNOWN_ELEMENT) > _MAX_UNKNOWN_ELEMENTS:
        raise ValueError("its destination has too many format elements that are not known")
    return pattern


def _parameter(text: str) -> str:
    given = _FORMAT.search(text)
    if not given and "run_date" not in text:
        return _UNKNOWN_ELEMENT
    return "".join(
        _ELEMENTS.get(part, _UNKNOWN_ELEMENT) if index % 2 else re.escape(part)
        for index, part in enumerate(_ELEMENT.split(given[1] if given else "%Y%m%d"))
    )
