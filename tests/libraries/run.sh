#!/bin/sh
# Runs real libraries, unmodified and without PyTorch, on the Rushlight in python/ (build it first, with `make`).
#
#   tests/libraries/run.sh [PYTEST ARGUMENT ...]
#
# They are installed in $LIBRARIES_VENV, outside the project. distilgpt2 is downloaded from Hugging Face.
set -e
here=$(cd "$(dirname "$0")" && pwd)
venv=${LIBRARIES_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/rushlight-libraries}

[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
if ! cmp -s "$here/requirements.txt" "$venv/installed.txt"; then
    "$venv/bin/python" -m pip install -q pytest scipy-openblas32
    "$venv/bin/python" -m pip install -q --no-deps -r "$here/requirements.txt"
    cp "$here/requirements.txt" "$venv/installed.txt"
fi
PYTHONPATH="$here/../../python" exec "$venv/bin/python" -m rushlight -m pytest -c "$here/pytest.ini" "$here" "$@"
