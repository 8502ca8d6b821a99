"""Lists what outside programs can rely on: routes, commands, settings and MCP tools."""

import asyncio
import json
from pathlib import Path

import click

from nistor.cli.main import main
from nistor.server.app import create_app
from nistor.settings import Settings

_KEPT = ("default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")


def surface(database, create_mcp_server):
    """One fact under each key. A key that ends in `required` is something a caller must give."""
    settings = Settings()
    tools = asyncio.run(create_mcp_server(settings, database).list_tools())
    facts = dict(_routes(create_app(settings, database))) | dict(_commands())
    for tool in tools:
        facts |= {f"tool {tool.name}": True, **dict(_input(f"tool {tool.name}", tool.input_schema))}
    for field, default in settings:
        for variable in Settings.list_variables(field):
            facts[f"setting {variable}"] = (
                "the user's folder" if isinstance(default, Path) else default
            )
    return json.loads(json.dumps(facts))  # tuples become lists, as in the stored file


def _routes(app):
    for route in app.routes:
        for method in sorted(set(route.methods) - {"OPTIONS"} or {"POST"}):
            yield f"{method} {route.path_format}", True
    document = app.openapi_schema.to_schema()
    shapes = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield f"{route} operation", operation["operationId"]
            for parameter in operation.get("parameters", ()):
                name = f"{route} {parameter['name']}"
                yield f"{name} required" if parameter["required"] else name, True
                yield from _input(name, parameter["schema"], shapes)
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from _input(f"{route} body", body["schema"], shapes)
            for status, response in operation["responses"].items():
                for body in response.get("content", {}).values() if status < "300" else ():
                    for name, _ in _parts(f"{route} {status}", body["schema"], shapes):
                        yield name, True


def _input(name, schema, shapes=None):
    for path, part in _parts(name, schema, shapes):
        yield path, True
        yield from ((f"{path} {key}", part[key]) for key in _KEPT if key in part)
        yield from ((f"{path} takes {value}", True) for value in part.get("enum", ()))
        yield from ((f"{path}.{field} required", True) for field in part.get("required", ()))


def _parts(path, schema, shapes, seen=()):
    if "$ref" in schema and schema["$ref"] not in seen:
        seen = (*seen, schema["$ref"])
        schema = shapes[schema["$ref"].rpartition("/")[2]]
    yield path, schema
    for option in (*schema.get("oneOf", ()), *schema.get("anyOf", ())):
        yield from _parts(path, option, shapes, seen)
    if "items" in schema:
        yield from _parts(f"{path}[]", schema["items"], shapes, seen)
    for field, inner in schema.get("properties", {}).items():
        yield from _parts(f"{path}.{field}", inner, shapes, seen)


def _commands():
    context = click.Context(main)
    for command in main.list_commands(context):
        yield f"nistor {command}", True
        parameters = main.get_command(context, command).params
        arguments = [each for each in parameters if isinstance(each, click.Argument)]
        for each in parameters:
            spellings = [arguments.index(each)] if each in arguments else each.opts
            for spelling in (*spellings, *each.secondary_opts):
                name = f"nistor {command} {spelling}"
                yield name, each.to_info_dict()["default"]
                yield from [(f"{name} required", True)] if each.required else ()
                yield from ((f"{name} takes {c}", True) for c in getattr(each.type, "choices", ()))
