#!/usr/bin/env bash
# Installs the Dataform CLI and a BigQuery emulator into .tools/, for the tests marked `tools`.
# Needs Node.js 26 with npm. What is already there is left alone.
set -euo pipefail

DATAFORM=3.5.0
EMULATOR=0.4.0
# The latest DuckDB whose extensions all have wheels. It has none for Python 3.15 itself.
DUCKDB=1.5.5

tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
mkdir -p "$tools"

is_current() { [ "$(cat "$tools/$1/.installed" 2>/dev/null)" = "$2" ]; }

install_dataform() {
    command -v npm >/dev/null || { echo "The Dataform CLI needs Node.js and npm." >&2; exit 1; }
    rm -rf "$tools/dataform"
    mkdir "$tools/dataform"
    npm install --prefix "$tools/dataform" --ignore-scripts --no-audit --no-fund --silent \
        "@dataform/cli@$DATAFORM" "@dataform/core@$DATAFORM"
}

# Prints the path of a Python 3.13, installing one under .tools/ if the machine has none.
find_python() {
    local candidate
    for candidate in python3.13 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.13*/bin/python \
        "$(uv python find 3.13 2>/dev/null || true)" "$tools/python/bin/python"; do
        if "$candidate" -c 'import sys, ensurepip; sys.exit(sys.version_info[:2] != (3, 13))' 2>/dev/null; then
            command -v "$candidate"
            return
        fi
    done
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$tools/python" -c conda-forge python=3.13 >&2
        echo "$tools/python/bin/python"
    elif command -v uv >/dev/null; then
        uv python install 3.13 >&2
        uv python find 3.13
    else
        echo "The BigQuery emulator needs Python 3.13. Install it, or uv or micromamba." >&2
        return 1
    fi
}

install_emulator() {
    local python home="$tools/bigquery"
    python="$(find_python)"
    rm -rf "$home"
    "$python" -m venv "$home"
    local pip=("$(dirname "$0")/pip-install.sh" "$home")
    "${pip[@]}" "local-bigquery==$EMULATOR"
    # DuckDB would download its extensions on first use. These wheels hold them, for this version.
    "${pip[@]}" --no-deps "duckdb==$DUCKDB" duckdb-extension-{icu,ducklake,spatial}=="$DUCKDB"
    # The tests start the emulator with this folder as its home, where DuckDB looks for them.
    HOME="$home" "$home/bin/python" - <<'PYTHON'
import pathlib, sysconfig, duckdb
for file in pathlib.Path(sysconfig.get_path("purelib")).glob("duckdb_extension_*/**/*.duckdb_extension"):
    duckdb.install_extension(str(file))
PYTHON
}

if ! is_current dataform "$DATAFORM"; then
    install_dataform
    echo "$DATAFORM" >"$tools/dataform/.installed"
fi
if ! is_current bigquery "$EMULATOR $DUCKDB"; then
    install_emulator
    echo "$EMULATOR $DUCKDB" >"$tools/bigquery/.installed"
fi
echo "The Dataform CLI and the BigQuery emulator are in $tools"
