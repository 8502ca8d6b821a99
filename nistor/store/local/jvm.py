"""Finds Java, and writes the settings that the local Neo4j starts with."""

import hashlib
import json
import random
import re
import secrets
import shutil
import socket
import subprocess
from pathlib import Path

from nistor.errors import InputError
from nistor.settings import Settings

_OLDEST = 25
_HASH_ROUNDS = 1024
_ADVICE = """Install Java 25:
  Debian, Ubuntu   sudo apt install openjdk-25-jre-headless
  Fedora, RHEL     sudo dnf install java-25-openjdk-headless
  macOS            brew install --cask temurin@25
  Windows          winget install EclipseAdoptium.Temurin.25.JRE
Or set NEO4J_URI and NEO4J_PASSWORD to use a Neo4j that runs elsewhere."""
JVM_OPTIONS = (
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--enable-native-access=ALL-UNNAMED",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-Dlog4j2.disable.jmx=true",
    "--sun-misc-unsafe-memory-access=allow",
    "-XX:+ExitOnOutOfMemoryError",
    # Each jar has just been checked against its SHA-256.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)
# By default Neo4j sends usage reports, and broadcasts its address on the local network.
OFFLINE_CONF = """\
dbms.usage_report.enabled=false
client.allow_telemetry=false
server.fleet_discovery.enabled=false
dbms.fleet_manager.enabled=false
"""
# Less inlining shortens the optimizer's work, which takes a whole core during a first compile.
SERVER_OPTIONS = (
    *JVM_OPTIONS,
    "-XX:MaxInlineLevel=6",
    "-XX:FreqInlineSize=120",
    "-XX:InlineSmallCode=1000",
)
# Code that loads classes, or parses and plans a query that is then cached. It is hot only while
# Neo4j starts, when optimizing it would take a core from the start itself.
_START_ONLY = (
    *("java/lang/ClassLoader", "java/net/URL", "java/util/jar/", "jdk/internal/loader/"),
    *("java/lang/invoke/InvokerBytecodeGenerator", "java/lang/invoke/MethodType", "sun/invoke/"),
    *("jdk/internal/classfile/", "org/antlr/", "sun/net/www/", "sun/security/util/"),
    *(
        f"org/neo4j/cypher/internal/{part}"
        for part in (
            *("ast/", "compiler/", "expressions/", "frontend/", "ir/", "parser/", "rewriting/"),
            *("util/Foldable", "util/Rewritable", "util/bottomUp", "util/symbols/", "util/topDown"),
        )
    ),
)
# The JVM's quick compiler, C1, still compiles it.
COMPILER_DIRECTIVES = json.dumps(
    [{"match": [f"{prefix}*.*" for prefix in _START_ONLY], "c2": {"Exclude": True}}]
)


def find_java(java_home: Path | None) -> str:
    found = "none was found in JAVA_HOME or on PATH"
    in_home = shutil.which("java", path=java_home / "bin") if java_home else None
    for java in filter(None, (in_home, shutil.which("java"))):
        version = _major_version(java)
        if version and version >= _OLDEST:
            return java
        found = f"{java} is Java {version}" if version else f"{java} does not run"
    raise InputError(f"the local Neo4j needs Java {_OLDEST} or later, and {found}.\n{_ADVICE}")


def _major_version(java: str) -> int | None:
    try:
        result = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=60)
    except OSError, subprocess.TimeoutExpired:
        return None
    # Java 8 calls itself 1.8.
    match = re.search(r'version "(?:1\.)?(\d+)', result.stderr + result.stdout)
    return int(match[1]) if match else None


def neo4j_conf(settings: Settings, bolt_port: int, http_port: int) -> str:
    return f"""\
# Nistor writes this file at every start.
server.default_listen_address=127.0.0.1
server.bolt.enabled=true
server.bolt.listen_address=127.0.0.1:{bolt_port}
server.bolt.advertised_address=127.0.0.1:{bolt_port}
server.http.enabled=true
server.http.listen_address=127.0.0.1:{http_port}
server.http.advertised_address=127.0.0.1:{http_port}
# Browser speaks Bolt, and Neo4j's HTTP APIs are slow to start.
server.http_enabled_modules=BROWSER
internal.dbms.dump_diagnostics=false
server.memory.pagecache.size={settings.neo4j_page_cache}
{OFFLINE_CONF}# For Neo4j Browser. Nistor's own queries name their language.
db.query.default_language=CYPHER_25
db.tx_log.rotation.retention_policy=keep_none
db.tx_log.preallocate=false
# Frequent checkpoints keep the recovery after a crash short.
db.checkpoint.interval.time=1m
# Stops in under a second, not in 6 to 10.
internal.dbms.bolt.netty_server_shutdown_quiet_period_duration=0ms
"""


def initial_user(name: str, password: str) -> str:
    """The `auth.ini` that `neo4j-admin dbms set-initial-password` writes, without a second JVM."""
    salt = secrets.token_bytes(32)
    digest = salt + password.encode()
    for _ in range(_HASH_ROUNDS):
        digest = hashlib.sha256(digest).digest()
    return f"{name}:SHA-256,{digest.hex()},{salt.hex()},{_HASH_ROUNDS}:\n"


def free_port(wanted: int, taken: int = 0) -> int:
    """`wanted` if it is free, or else one below the range that outgoing connections draw from."""
    port = wanted
    while port in (0, taken) or not _is_free(port):
        port = random.SystemRandom().randrange(20_000, 32_000)
    return port


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
