"""What dbt's own macros, and the commonest of dbt_utils, come to on BigQuery.

A repository holds neither. These use the same columns and give the same types. An installed
package takes the place of its stand-ins.
"""

_TYPES = {"string": "string", "int": "int64", "bigint": "int64", "float": "float64"}
_TYPES |= {"numeric": "numeric", "timestamp": "timestamp", "boolean": "bool"}

_DBT = {f"type_{name}()": dtype for name, dtype in _TYPES.items()} | {
    "any_value(expression)": "any_value({{ expression }})",
    "array_append(array, new_element)": "array_concat({{ array }}, [{{ new_element }}])",
    "array_concat(array_1, array_2)": "array_concat({{ array_1 }}, {{ array_2 }})",
    "array_construct(inputs=[], data_type='int64')": (
        "array<{{ data_type }}>[{{ inputs|join(', ') }}]"
    ),
    "bool_or(expression)": "logical_or({{ expression }})",
    "cast(field, type)": "cast({{ field }} as {{ type }})",
    "cast_bool_to_text(field)": "cast({{ field }} as string)",
    "concat(fields)": "{{ fields|join(' || ') }}",
    "current_timestamp()": "current_timestamp()",
    "current_timestamp_backcompat()": "current_timestamp()",
    "date(year, month, day)": "date({{ year }}, {{ month }}, {{ day }})",
    "date_trunc(datepart, date)": "timestamp_trunc(cast({{ date }} as timestamp), {{ datepart }})",
    "dateadd(datepart, interval, from_date_or_timestamp)": (
        "datetime_add(cast({{ from_date_or_timestamp }} as datetime),"
        " interval {{ interval }} {{ datepart }})"
    ),
    "datediff(first_date, second_date, datepart)": (
        "datetime_diff(cast({{ second_date }} as datetime), cast({{ first_date }} as datetime),"
        " {{ datepart }})"
    ),
    "escape_single_quotes(expression)": """{{ expression|replace("'", "\\\\'") }}""",
    "except()": "except distinct",
    "hash(field)": "to_hex(md5(cast({{ field }} as string)))",
    "intersect()": "intersect distinct",
    "last_day(date, datepart)": "last_day(cast({{ date }} as date), {{ datepart }})",
    "length(expression)": "length({{ expression }})",
    """listagg(measure, delimiter_text="','", order_by_clause=none, limit_num=none)""": (
        "string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }}"
        "{% if limit_num %} limit {{ limit_num }}{% endif %})"
    ),
    "position(substring_text, string_text)": "strpos({{ string_text }}, {{ substring_text }})",
    "replace(field, old_chars, new_chars)": (
        "replace({{ field }}, {{ old_chars }}, {{ new_chars }})"
    ),
    "right(string_text, length_expression)": "right({{ string_text }}, {{ length_expression }})",
    "safe_cast(field, type)": "safe_cast({{ field }} as {{ type }})",
    "split_part(string_text, delimiter_text, part_number)": (
        "split({{ string_text }}, {{ delimiter_text }})[safe_ordinal({{ part_number }})]"
    ),
    "string_literal(value)": "'{{ value }}'",
    "generate_database_name(name=none, node=none)": (
        "{{ target.database if name is none else name }}"
    ),
    "generate_schema_name(name, node)": (
        "{{ target.schema }}{% if name is not none %}_{{ name|trim }}{% endif %}"
    ),
    "generate_schema_name_for_env(name, node)": (
        "{{ name if target.name == 'prod' and name is not none else target.schema }}"
    ),
    "generate_alias_name(name=none, node=none)": (
        "{{ name or (node.name ~ '_v' ~ node.version|replace('.', '_') if node.version"
        " else node.name) }}"
    ),
    "test_not_null(model, column_name)": (
        "select 1 from {{ model }} where {{ column_name }} is null"
    ),
    "test_unique(model, column_name)": (
        "select {{ column_name }} as value from {{ model }} group by 1 having count(*) > 1"
    ),
    "test_accepted_values(model, column_name, values, quote=true)": (
        "select 1 from {{ model }} where {{ column_name }} not in ({% for value in values %}"
        """{{ "'%s'"|format(value) if quote else value }}{{ '' if loop.last else ', ' }}"""
        "{% endfor %})"
    ),
    "test_relationships(model, column_name, to, field)": (
        "select 1 from (select {{ column_name }} as value from {{ model }}) as child"
        " where value not in (select {{ field }} from {{ to }})"
    ),
}

_UTILS = {
    "generate_surrogate_key(field_list)": (
        "to_hex(md5({% for field in field_list %}coalesce(cast({{ field }} as string), '')"
        "{{ '' if loop.last else ' || ' }}{% endfor %}))"
    ),
    "group_by(n)": "group by {{ range(1, n + 1)|join(', ') }}",
    "safe_add(field_list)": "coalesce({{ field_list|join(', 0) + coalesce(') }}, 0)",
    "safe_subtract(field_list)": "coalesce({{ field_list|join(', 0) - coalesce(') }}, 0)",
    "safe_divide(numerator, denominator)": "({{ numerator }}) / nullif(({{ denominator }}), 0)",
    "date_spine(datepart, start_date, end_date)": (
        "select datetime_add(cast({{ start_date }} as datetime), interval n {{ datepart }})"
        " as date_{{ datepart }} from unnest(generate_array(0,"
        " {{ dbt.datediff(start_date, end_date, datepart) }} - 1)) as n"
    ),
    "deduplicate(relation, partition_by, order_by)": (
        "select * from {{ relation }}"
        " qualify row_number() over (partition by {{ partition_by }} order by {{ order_by }}) = 1"
    ),
    "test_expression_is_true(model, expression, column_name=none)": (
        "select 1 from {{ model }} where not ({{ column_name or '' }} {{ expression }})"
    ),
    "test_unique_combination_of_columns(model, combination_of_columns, quote_columns=false)": (
        "select 1 from {{ model }} group by {{ combination_of_columns|join(', ') }}"
        " having count(*) > 1"
    ),
    "test_accepted_range(model, column_name, min_value=none, max_value=none, inclusive=true)": (
        "select 1 from {{ model }} where {{ column_name }} is null"
        "{% for bound in (min_value, max_value) if bound is not none %}"
        " or {{ column_name }} = {{ bound }}{% endfor %}"
    ),
}
_ON_A_COLUMN = "select {{ column_name }} from {{ model }}"
_UTILS |= {f"test_{n}(model, column_name)": _ON_A_COLUMN for n in ("at_least_one", "not_constant")}


def _macros(bodies: dict[str, str]) -> dict[str, str]:
    return {
        head.partition("(")[
            0
        ]: f"{{% macro macro_body{head[head.index('(') :]} %}}{body}{{% endmacro %}}"
        for head, body in bodies.items()
    }


STAND_INS = {"dbt": _macros(_DBT), "dbt_utils": _macros(_UTILS)}
