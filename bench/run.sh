#!/bin/sh
# Install this checkout and its peers, each in its own environment under build/bench, and run the benchmarks.
# Arguments go to run.py, or to pretrained.py if the first is `pretrained`. With none, both run.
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

pretrained() {
    provide torch transformers==5.27.1 onnx onnxruntime
    provide rushlight transformers==5.27.1
    "$home/rushlight/bin/python" "$root/bench/pretrained.py" --torch "$home/torch/bin/python" "$@"
}

provide torch torch==2.13.0 numpy
provide rushlight "$root"
if [ "${1:-}" = pretrained ]; then
    shift
    pretrained "$@"
    exit
fi

provide jax jax
"$home/rushlight/bin/python" "$root/bench/run.py" \
    --torch "$home/torch/bin/python" --jax "$home/jax/bin/python" --json "$home/readings.json" "$@"
[ $# -gt 0 ] || pretrained
