"""The entry point. Commands load on use, so that `nistor lineage` never imports the server."""

import importlib
import pkgutil
from typing import Any

import click

from nistor.cli import commands
from nistor.cli.ci_log import inert
from nistor.cli.signals import stop_behind
from nistor.errors import NistorError, NotFoundError, UnavailableError
from nistor.memory import rarer_collection, spare_last_collection

_WRONG_CALL = 2
_AWAY = 3


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(commands.__path__)
        return sorted(module.name.rstrip("_").replace("_", "-") for module in modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(commands.__path__):
            if module.name.rstrip("_").replace("_", "-") == cmd_name:
                with rarer_collection():
                    loaded = importlib.import_module(f"{commands.__name__}.{module.name}")
                command: click.Command = loaded.command
                command.name = cmd_name
                return command
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NistorError as error:
            near = error.near if isinstance(error, NotFoundError) else []
            hint = f"; did you mean {' or '.join(near)}?" if near else ""
            click.echo(inert(f"nistor: {error}{hint}"), err=True)
            ctx.exit(_AWAY if isinstance(error, UnavailableError) else _WRONG_CALL)
        except Exception as error:
            if stop := stop_behind(error):
                raise stop from None
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nistor")
def main() -> None:
    """Lineage and impact analysis for BigQuery, down to nested fields."""
    spare_last_collection()
