#!/usr/bin/env bash
# run.sh BUILD SECONDS [PARSER...]: fuzzes each parser for that long. With 0 it only runs the corpus, which is repeatable.
# The corpora and the findings stay in BUILD/tests/fuzz. Give a finding to its fuzzer as an argument to see it again.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "$1/tests/fuzz"
seconds=$2
shift 2

mkdir -p program safetensors einsum
(cd program && ../write_op_seeds)
python "$here/write_seeds.py"

# A Program may ask for any amount of memory; here it is refused early.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=32
limit=-max_total_time=$seconds
[ "$seconds" != 0 ] || limit=-runs=0
for parser in ${@:-program safetensors einsum}; do
    if ! "./fuzz_$parser" "$limit" -timeout=20 -detect_leaks=0 -entropic=0 -print_funcs=0 -malloc_limit_mb=1000000000 -dict="$here/words.dict" "$parser" 2>log; then
        tail -n 80 log
        exit 1
    fi
    echo "$parser: $(tail -n 1 log)"
done
