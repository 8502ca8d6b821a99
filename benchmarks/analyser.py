"""Google's analyser, ZetaSQL, as a judge of what BigQuery refuses. `pip install zetasql` first.

It runs with all language features on, in its external product mode, and is slow to start.
"""

import re
from collections.abc import Mapping

from zetasql.core import ZetaSqlLocalService
from zetasql.core.exceptions import ZetaSQLError
from zetasql.types import LanguageOptions, ProductMode
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.public import type_pb2

from nistor.sql.types import ArrayType, StructType, Type

_KINDS = {"FLOAT64": "DOUBLE"}


class Analyser:
    def __init__(self) -> None:
        self._client = ZetaSqlLocalService.get_instance().wasm_client
        language = LanguageOptions.maximum_features()
        language.product_mode = ProductMode.PRODUCT_EXTERNAL
        self._language = language.to_proto()
        del self._language.supported_statement_kinds[:]

    def register(self, tables: Mapping[str, StructType]) -> int:
        """A catalog of these tables. A name with dots has to be quoted whole."""
        request = service.RegisterCatalogRequest()
        catalog = request.simple_catalog
        catalog.builtin_function_options.language_options.CopyFrom(self._language)
        for name, row in tables.items():
            table = catalog.table.add(name=name)
            for column, type_ in row.fields:
                _fill(table.column.add(name=column).type, type_)
        return self._call("RegisterCatalog", request, service.RegisterResponse).registered_id

    def forget(self, catalog: int) -> None:
        request = service.UnregisterRequest(registered_id=catalog)
        self._call("UnregisterCatalog", request, service.UnregisterRequest)

    def judge(
        self, sql: str, catalog: int, parameters: Mapping[str, Type] = {}
    ) -> str | list[Type]:
        """Why it refuses the statement, or else the types of the columns that it gives."""
        request = service.AnalyzeRequest(sql_statement=sql, registered_catalog_id=catalog)
        request.options.language_options.CopyFrom(self._language)
        for name, type_ in parameters.items():
            _fill(request.options.query_parameters.add(name=name).type, type_)
        try:
            answer = self._call("Analyze", request, service.AnalyzeResponse)
        except ZetaSQLError as error:
            return re.sub(r"^.*?Code: \d+, Message: ", "", str(error).partition("\n")[0])
        columns = answer.resolved_statement.resolved_query_stmt_node.output_column_list
        return [_type(each.column.type) for each in columns]

    def _call(self, method, request, response):
        return self._client.call_grpc_func(f"ZetaSqlLocalService_{method}", request, response)


def _fill(proto, type_: Type) -> None:
    if isinstance(type_, ArrayType):
        proto.type_kind = type_pb2.TYPE_ARRAY
        _fill(proto.array_type.element_type, type_.element)
    elif isinstance(type_, StructType):
        proto.type_kind = type_pb2.TYPE_STRUCT
        proto.struct_type.SetInParent()
        for name, inner in type_.fields:
            _fill(proto.struct_type.field.add(field_name=name).field_type, inner)
    elif type_.startswith("RANGE<"):
        proto.type_kind = type_pb2.TYPE_RANGE
        _fill(proto.range_type.element_type, type_[6:-1])
    else:
        name = type_.partition("(")[0]
        proto.type_kind = type_pb2.TypeKind.Value(f"TYPE_{_KINDS.get(name, name)}")


def _type(proto) -> Type:
    name = type_pb2.TypeKind.Name(proto.type_kind).removeprefix("TYPE_")
    if name == "ARRAY":
        return ArrayType(_type(proto.array_type.element_type))
    if name == "STRUCT":
        fields = proto.struct_type.field
        return StructType(tuple((each.field_name, _type(each.field_type)) for each in fields))
    if name == "RANGE":
        return f"RANGE<{_type(proto.range_type.element_type)}>"
    return "FLOAT64" if name == "DOUBLE" else name
