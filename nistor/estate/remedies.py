"""What a user can do about each kind of diagnostic."""

from collections.abc import Iterable

MISSING_SCHEMA = (
    "Give Nistor the table's columns: add the SQL that creates it, export its dataset's "
    "INFORMATION_SCHEMA.COLUMNS as a `catalog` source, or add a `bigquery` source to nistor.toml."
)
MISSING_VARIABLE = "Give the variable a value under `[vars]` in nistor.toml, or with `--var`."

_DECLARE = "declare what it reads and writes under `[[assets]]` in nistor.toml"
_FAULT = "BigQuery would refuse the statement. {}, or refresh the catalog if it is out of date."

REMEDIES = frozendict(
    unknown_table=f"Check the table's name and the default project and dataset. {MISSING_SCHEMA}",
    unknown_function=(
        "Check the function's name. If it is your own, add its CREATE FUNCTION statement to the "
        "workspace, or add a `bigquery` source."
    ),
    unresolved_column=(
        "Qualify the column with its table's alias, or give Nistor the schemas of the tables that "
        "the query joins."
    ),
    unknown_column=_FAULT.format("Correct the column's name"),
    ambiguous_column=_FAULT.format("Qualify the column with its table's alias"),
    duplicate_column=_FAULT.format("Give each output column a different name"),
    column_mismatch=_FAULT.format("Give both sides the same columns"),
    type_mismatch=_FAULT.format("Cast the value to the expected type"),
    ungrouped_column=_FAULT.format("Aggregate the column or add it to GROUP BY"),
    invalid_sql=_FAULT.format("Change it as the message says"),
    syntax_error=(
        "Correct the SQL at that line. If the file is not GoogleSQL, add it to `exclude` in "
        "nistor.toml."
    ),
    unsupported=f"Nistor cannot analyse this construct. Rewrite it, or {_DECLARE}.",
    limit_exceeded=f"Split the file or statement to stay within the limit, or {_DECLARE}.",
    internal_error=f"This is a bug in Nistor. Report it with the statement, and {_DECLARE}.",
    dynamic_sql=f"Pass EXECUTE IMMEDIATE a constant text, with USING for values, or {_DECLARE}.",
    placeholder_name=MISSING_VARIABLE,
    unread_placeholder=MISSING_VARIABLE,
    template_error="Correct the template at that line.",
    unreadable="Make the file readable as text, or add it to `exclude` in nistor.toml.",
    refused="BigQuery or the file's own tool would refuse it. Change it as the message says.",
    bad_record="Correct that record in its source. Until then its last good form is used.",
    compile_error="Correct the error that Dataform reports, and compile the project again.",
    not_compiled="Compile the project with its own tool, so that the output matches its files.",
    emptied="Restore the file. If it is empty on purpose, delete it or leave a comment in it.",
    kept_last_good="Correct the file's other diagnostics. Until then its lineage may be outdated.",
    source_failed="Correct the source's settings, credentials or file, and compile again.",
    source_error="Check that the source's credentials may read that item, and compile again.",
    stale_dataset=(
        "Restore the source's access to the dataset or, if it was deleted, add it to the source's "
        "`deleted` in nistor.toml."
    ),
    unknown_file="Correct the `file` of that entry under `[[destinations]]`, or remove the entry.",
    uncalled_routine=f"If a job calls the routine, add its SQL to the workspace, or {_DECLARE}.",
    other_project="If both names mean one table, add the project to `[project_aliases]`.",
    unread_job=(
        "Give the query history source the jobs' query texts, referenced tables and child jobs. "
        "Until then these jobs may read any table."
    ),
    unread_jobless_queries=(
        "Give the source's account `bigquery.jobs.create`, so that it can query "
        "INFORMATION_SCHEMA.JOBS. Until then a table that is in use may look unused."
    ),
    redacted="Read the query history with an account that has `bigquery.jobs.listAll`.",
)


def get_remedies(codes: Iterable[str]) -> dict[str, str]:
    """Return the remedy for each of `codes`. A stored code that is no longer in use has none."""
    return {code: REMEDIES[code] for code in codes if code in REMEDIES}
