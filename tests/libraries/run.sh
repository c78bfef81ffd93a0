#!/bin/sh
# Runs real libraries, unmodified and without PyTorch, on the Rushlight in python/ (build it first, with `make`).
#
#   tests/libraries/run.sh [PYTEST ARGUMENT ...]
#   tests/libraries/run.sh --pytorch [PYTEST ARGUMENT ...]    the same on PyTorch, which records pytorch.json again
#   tests/libraries/run.sh --compare RUNNER [ARGUMENT ...]    python RUNNER PYTORCH_PYTHON OUR_PYTHON SITE ARGUMENT ...
#
# They are installed in $LIBRARIES_VENV, outside the project. distilgpt2 is downloaded from Hugging Face.
set -e
here=$(cd "$(dirname "$0")" && pwd)
venv=${LIBRARIES_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/rushlight-libraries}
export OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}" OPENBLAS_NUM_THREADS="${OPENBLAS_NUM_THREADS:-1}"

[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
if ! cmp -s "$here/requirements.txt" "$venv/installed.txt"; then
    "$venv/bin/python" -m pip install -q --no-compile pytest scipy-openblas32
    "$venv/bin/python" -m pip install -q --no-compile --no-deps -r "$here/requirements.txt"
    cp "$here/requirements.txt" "$venv/installed.txt"
fi
site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

# PyTorch has an environment of its own, and borrows the libraries.
pytorch=${PYTORCH_PYTHON:-$venv-pytorch/bin/python}
install_pytorch() {
    [ -z "$PYTORCH_PYTHON" ] || return 0
    [ -x "$pytorch" ] || "$venv/bin/python" -m venv "$venv-pytorch"
    "$pytorch" -m pip install -q --no-compile torch==2.13.0
}

case $1 in
--pytorch)
    shift
    install_pytorch
    PYTHONPATH=$site exec "$pytorch" -m pytest -c "$here/pytest.ini" "$here" "$@"
    ;;
--compare)
    runner=$2
    shift 2
    install_pytorch
    exec "$venv/bin/python" "$runner" "$pytorch" "$venv/bin/python" "$site:$here/../../python" "$@"
    ;;
*)
    PYTHONPATH="$here/../../python" exec "$venv/bin/python" -m rushlight -m pytest -c "$here/pytest.ini" "$here" "$@"
    ;;
esac
