#!/usr/bin/env bash
# build_wheels.sh [3.10 ...]: puts in dist an sdist, and from it a manylinux wheel for each of those Pythons, or for all
# that pyproject.toml lists. Each wheel is audited, and then tested where there is no C compiler. CMAKE_ARGS reaches the
# builds. It needs micromamba, which brings the Pythons, and a gcc that links against an old glibc, from conda-forge.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/wheels
glibc=2.28
unset PYTHONPATH

fail() { echo "$*" >&2 && exit 1; }
quietly() { "$@" >"$work/log" 2>&1 || fail "$(cat "$work/log")"; }
create() {
    [ -d "$work/$1/conda-meta" ] ||
        quietly micromamba create --yes --prefix "$work/$1" --override-channels --channel conda-forge "${@:2}"
}

command -v micromamba >/dev/null || fail "the wheels need micromamba: https://mamba.readthedocs.io"
machine=$(uname -m)
case $(uname -s)-$machine in
    Linux-x86_64) platform=linux-64 ;;
    Linux-aarch64) platform=linux-aarch64 ;;
    *) fail "manylinux wheels are built on Linux, for x86-64 or AArch64" ;;
esac
versions=${*:-$(sed -n 's/.*"Programming Language :: Python :: \(3\.[0-9]*\)".*/\1/p' "$root/pyproject.toml")}
mkdir -p "$work" "$root/dist"
cd "$work"

create compiler "gcc_impl_$platform=14" "sysroot_$platform=$glibc" ccache
[ -d tools ] || "${PYTHON:-python3}" -m venv tools
quietly tools/bin/pip install build auditwheel patchelf cmake ninja
export PATH=$work/tools/bin:$work/compiler/bin:$PATH CC=$machine-conda-linux-gnu-gcc
# Every Python's build is in the same place, so all but the binding is compiled once.
export CMAKE_C_COMPILER_LAUNCHER=ccache CCACHE_DIR=$work/ccache
# This gcc would have what it links look for libraries in the compiler's own folder.
sed -i "s|%{!static:-rpath [^}]*}||; s|-rpath $work/compiler/lib||" "$("$CC" -print-file-name=specs)"

rm -rf sdist source && mkdir source
quietly pyproject-build --sdist --outdir sdist "$root"
tar -xf sdist/*.tar.gz -C source --strip-components 1
cp sdist/*.tar.gz "$root/dist"

for version in $versions; do
    echo "==== Python $version"
    create "python$version" "python=$version" "python_abi=$version=*_cp${version/./}"
    rm -rf objects plain audited user
    "python$version/bin/python" -m venv user
    quietly user/bin/pip wheel --no-deps --wheel-dir plain --config-settings build-dir="$work/objects" ./source
    for binary in objects/_C*.so objects/rushlight; do
        [ -z "$(patchelf --print-rpath "$binary")" ] || fail "$binary looks for libraries in a folder of this machine"
    done
    quietly auditwheel repair --plat "manylinux_${glibc/./_}_$machine" --wheel-dir audited plain/*.whl
    quietly user/bin/pip install --only-binary :all: audited/*.whl
    env -i HOME="$work/user" PATH="$work/user/bin" python "$root/tests/install/smoke.py"
    cp -v audited/*.whl "$root/dist"
done
