"""Makes a home's database from CSV files, with the offline importer among Neo4j's jars."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from nistor.errors import UnavailableError
from nistor.settings import Settings
from nistor.store.local.jars import ensure_jars, locked_jars
from nistor.store.local.jvm import JVM_OPTIONS, OFFLINE_CONF, find_java
from nistor.store.local.server import LocalNeo4j
from nistor.store.local.upgrade import mark_version

LIST_SEPARATOR = "\0"  # no stored text holds it
MOST_KEY = 2**55  # the numbers by which edges name their nodes lie below this
_LEAST_BUFFER = 4 * 2**20
_FAILURE_REPORT = re.compile(r"^Command Failed$(.*?)^(?:Full exception details|-{10})", re.M | re.S)


class ImportFiles(NamedTuple):
    """By label or type, the names of the files in `folder`. The first of each is the header."""

    folder: Path
    nodes: dict[str, list[str]]
    edges: dict[str, list[str]]
    longest: int  # the characters of the longest field


def import_graph(settings: Settings, files: ImportFiles) -> None:
    """For a home whose server has never run."""
    home = LocalNeo4j(settings).folder
    (home / "conf/neo4j.conf").write_text(OFFLINE_CONF)
    mark_version(home / "data")
    jars = ensure_jars(locked_jars(), settings.cache, settings.maven_mirror)
    command = [find_java(settings.java_home), f"-Xmx{settings.neo4j_heap}", *JVM_OPTIONS]
    # The collector for batch work, whichever the environment asks for.
    command += ["-XX:-UseG1GC", "-XX:-UseSerialGC", "-XX:+UseParallelGC"]
    command += ["-cp", str(jars.absolute() / "*"), "org.neo4j.cli.AdminTool"]
    command += [
        "database",
        "import",
        "full",
        "neo4j",
        "--id-type=integer",
        "--multiline-fields=true",
    ]
    command += [f"--array-delimiter=U+{ord(LIST_SEPARATOR):04X}"]
    # A quote in a field is doubled, and two fields may be that long.
    command += [f"--read-buffer-size={_LEAST_BUFFER + 4 * files.longest}"]
    for option, groups in (("nodes", files.nodes), ("relationships", files.edges)):
        for label, names in groups.items():
            # The importer takes no relative path, and splits a plain one at commas.
            paths = ",".join((files.folder.absolute() / name).as_uri() for name in names)
            command.append(f"--{option}={label}={paths}")
    result = subprocess.run(
        command,
        cwd=files.folder,
        env=os.environ | {"NEO4J_HOME": str(home), "NEO4J_CONF": str(home / "conf")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        # A JVM that fails by itself, as when it runs out of memory, prints no report.
        report = _FAILURE_REPORT.search(result.stderr)
        cause = report[1][:500] if report else (result.stdout + result.stderr)[-500:]
        raise UnavailableError(
            f"Neo4j's importer exited with {result.returncode}: {' '.join(cause.split())}"
        )
