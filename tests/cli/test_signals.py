import subprocess
import sys

STOPPED_IN_A_READ = """
import signal
from nistor.cli.commands import ping
from nistor.cli.main import main
from nistor.cli.signals import exit_on_signals

def read(**_):
    exit_on_signals(130)
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise BufferError

ping.command.callback = read
main(["ping"])
"""


def test_a_stop_that_upsets_a_library_still_ends_the_command_quietly():
    ended = subprocess.run([sys.executable, "-c", STOPPED_IN_A_READ], capture_output=True)
    assert (ended.returncode, ended.stderr) == (130, b"")
