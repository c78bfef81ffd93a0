#!/usr/bin/env bash
# run.sh [wheel] [sdist] [git] [c]: installs the committed tree in those ways, or in all, and uses it from outside the
# checkout. Each way is a full build. CC and CMAKE_ARGS reach them all. It needs git, binutils, pkg-config and c++.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

git clone --quiet "$root" source
"${PYTHON:-python3}" -m venv tools
tools/bin/pip install --quiet build auditwheel patchelf cmake ninja
PATH=$work/tools/bin:$PATH

fail() { echo "$*" >&2 && exit 1; }
exported() { nm -D --defined-only "$1" | awk '{ print $3 }'; }

train_after_installing() {
    rm -rf user && "${PYTHON:-python3}" -m venv user
    user/bin/pip install --quiet --no-cache-dir "$1"
    user/bin/python -m rushlight source/examples/gpt.py --steps 2 | grep loss
    user/bin/python source/tests/install/smoke.py
}

check_wheel() {
    pyproject-build --outdir dist source >build.log 2>&1 || fail "$(cat build.log)"  # an sdist, and from it a wheel
    auditwheel show dist/*.whl
    auditwheel repair --wheel-dir audited dist/*.whl
    train_after_installing audited/*.whl
    RUSHLIGHT_ISA=scalar user/bin/python -c 'import rushlight as torch; assert torch.ones(99).sum() == 99'
    [ "$(exported user/lib/*/site-packages/rushlight/_C*.so)" = PyInit__C ] || fail "the extension exports more than its entry"
}

check_sdist() {
    pyproject-build --sdist --outdir sdist source >build.log 2>&1 || fail "$(cat build.log)"
    train_after_installing sdist/*.tar.gz
}

check_git() { train_after_installing "git+file://$work/source"; }

check_c() {
    cmake -S source -B library -G Ninja --log-level=WARNING ${CMAKE_ARGS:-}
    cmake --build library -- --quiet
    cmake --install library --prefix first >/dev/null
    mv first prefix  # the tree must not know where it is
    local folder shared flags
    folder=$(dirname "$(find "$work/prefix" -name librushlight.a)") shared=$folder/librushlight.so
    objdump -p "$shared" | grep 'SONAME *librushlight\.so\.[0-9]' || fail "the soname has no version"
    ! exported "$shared" | grep -v '^rush_' || fail "the shared library exports other names than rush_ ones"
    ! nm -g --defined-only "$folder/librushlight.a" | grep -E '^[0-9a-f]+ [A-Z] ' | grep -v ' rush_' ||
        fail "the static library defines other names than rush_ ones"

    cmake -S "$root/tests/install" -B outside -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$work/prefix"
    cmake --build outside -- --quiet
    export PKG_CONFIG_PATH=$folder/pkgconfig
    "${CC:-cc}" source/examples/newton.c -o outside/plain $(pkg-config --cflags --libs rushlight) -Wl,-rpath,"$folder"
    flags=$(pkg-config --static --cflags --libs rushlight)
    "${CC:-cc}" source/examples/newton.c -o outside/plain_static ${flags/-lrushlight/-l:librushlight.a}
    for program in shared static plain plain_static; do outside/$program | grep 'minimum at'; done
    outside/from_cpp
}

for way in ${@:-wheel sdist git c}; do
    echo "==== $way"
    "check_$way"
done
echo "==== passed"
