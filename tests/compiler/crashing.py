"""`python -m tests.compiler.crashing DIR QUERY` compiles, and is killed just after that query."""

import os
import signal
import sys
from pathlib import Path

from nistor.compiler.lease import Lease
from nistor.settings import Settings
from nistor.store.connect import connect
from tests.support.estate import compile_folder


def main(folder, last_query):
    write = Lease.write

    def write_and_die(self, name, /, **parameters):
        if name == last_query == "publish/sweep":
            parameters["ids"] = parameters["ids"][:2]  # half way through
        rows = write(self, name, **parameters)
        if name == last_query:
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    Lease.write = write_and_die
    with connect(Settings.from_env()) as database:
        compile_folder(database, Path(folder), switch_workspace=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
