"""The `--var` option of every command that reads a workspace."""

import click

var_option = click.option(
    "--var",
    "assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="A value for templates. It wins over [vars] in nistor.toml.",
)
