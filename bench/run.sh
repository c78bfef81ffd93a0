#!/bin/sh
# Install this checkout and its peers, each in its own environment under build/bench, and pass the arguments to run.py.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
home=$root/build/bench
unset PYTHONPATH  # or an in-place build would hide the installed one

provide() {
    environment=$home/$1
    shift
    [ -x "$environment/bin/pip" ] || "${PYTHON:-python3}" -m venv "$environment"
    "$environment/bin/python" -m pip install --quiet "$@"
}

provide torch torch==2.13.0 numpy
provide jax jax
provide rushlight "$root"

exec "$home/rushlight/bin/python" "$root/bench/run.py" \
    --torch "$home/torch/bin/python" --jax "$home/jax/bin/python" --json "$home/readings.json" "$@"
