import time

import click

from nistor.cli.signals import exit_on_signals
from nistor.errors import InputError
from nistor.notifications.notifier import Notifier
from nistor.operations.scheduler import WORKERS, Scheduler
from nistor.server.logs import configure_logs
from nistor.settings import Settings
from nistor.store.connect import connect, when_up
from nistor.store.schema import migrate


@click.command()
@click.option(
    "--workers",
    type=click.IntRange(1, 64),
    default=WORKERS,
    show_default=True,
    help="How many actions run at once.",
)
def command(workers: int) -> None:
    """Run the scheduler: it fires rules, runs their actions and sends notifications."""
    settings = Settings.from_env()
    if not settings.scheduler_enabled:
        raise InputError("NISTOR_SCHEDULER_ENABLED is false")
    notifier = Notifier(settings) if settings.notifies else None
    configure_logs(settings)
    exit_on_signals()
    with connect(settings, patient=True) as database:
        exit_on_signals(first=database.stop_waiting)
        when_up(database, migrate)
        with Scheduler(database, settings, workers, notifier):
            click.echo("The scheduler is running")
            while True:
                time.sleep(60)
