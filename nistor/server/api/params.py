"""Parameters that several routes share."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal
from urllib.parse import quote

from litestar import Request, Response
from litestar.params import PathParameter, QueryParameter

from nistor.answers.lineage.walk import MAX_DEPTH, MAX_NODES
from nistor.formats.times import optional_time
from nistor.history.timeline import answer_as_of
from nistor.server.spelling import refuse_misspelt
from nistor.store.database import Database, Generation

_MAX_NAME_PART = 80

# Litestar ignores the metadata of an alias that a `type` statement defines.
NodeId = Annotated[str, PathParameter(description="Such as `project.dataset.table`.")]
NodeIdQuery = Annotated[str, QueryParameter(min_length=1)]
ColumnName = Annotated[
    str, QueryParameter(min_length=1, description="A path such as `items[].sku`, in any case.")
]
MaxDepth = Annotated[
    int | None,
    QueryParameter(ge=1, le=MAX_DEPTH, description="Edges to follow. Without it, all the way."),
]
MaxNodes = Annotated[int, QueryParameter(ge=1, le=MAX_NODES)]
ExcludePatterns = Annotated[
    list[str] | None,
    QueryParameter(
        description="Repeat it: one RE2 expression each, matching anywhere in an id. A matching "
        "node is left out and not walked through. RE2 has no lookaround or backreferences."
    ),
]
SchedulerDeps = Annotated[
    bool, QueryParameter(description="Also go from a rule's trigger nodes to its targets.")
]
AsOf = Annotated[
    str | None,
    QueryParameter(description="The lineage as it was published then: ISO 8601, UTC if bare."),
]
Format = Annotated[Literal["json", "csv", "mermaid"], QueryParameter(name="format")]
Limit = Annotated[int, QueryParameter(ge=1, le=1000)]
Offset = Annotated[int, QueryParameter(ge=0, le=10**9)]


def answer_at[T](database: Database, as_of: str | None, work: Callable[[Generation], T]) -> T:
    return answer_as_of(database, optional_time(as_of, "as_of"), work)


async def check_spelling(request: Request[Any, Any, Any]) -> None:
    if not request.scope["query_string"]:
        return
    known = [
        parameter.kwarg_definition.name or name
        for name, parameter in request.route_handler.parsed_fn_signature.parameters.items()
        if isinstance(parameter.kwarg_definition, QueryParameter)
    ]
    refuse_misspelt(set(request.query_params), known)


def formatted[T](
    answer: T,
    form: str,
    as_csv: Callable[[T], str],
    as_mermaid: Callable[[T], str],
    question: Iterable[str | None],
) -> Response[T | str]:
    """A CSV file is named with the parts of `question`."""
    if form == "csv":
        return build_csv_response(as_csv(answer), question)
    if form == "mermaid":
        return Response(as_mermaid(answer), media_type="text/plain")
    return Response(answer)


def build_csv_response(text: str, name_parts: Iterable[str | None]) -> Response[Any]:
    headers = {"Content-Disposition": _attachment(name_parts)}
    return Response(text, media_type="text/csv", headers=headers)


def _attachment(parts: Iterable[str | None]) -> str:
    # The end of a long id says the most.
    words = (re.sub(r"[^\w.-]+", "_", part)[-_MAX_NAME_PART:].strip("._") for part in parts if part)
    name = "-".join(words) + ".csv"
    plain = re.sub(r"[^ -~]", "_", name)
    exact = "" if plain == name else f"; filename*=UTF-8''{quote(name)}"
    return f'attachment; filename="{plain}"{exact}'
