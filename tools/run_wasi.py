"""Runs a WASI program under wasmtime, with this environment, these streams and the current folder.

run_wasi.py PROGRAM [ARGUMENT...]
"""

from __future__ import annotations

import sys

import wasmtime


def main(arguments: list[str]) -> int:
    settings = wasmtime.Config()
    settings.cache = True
    engine = wasmtime.Engine(settings)
    system = wasmtime.WasiConfig()
    system.argv = arguments
    system.inherit_env()
    system.inherit_stdin()
    system.inherit_stdout()
    system.inherit_stderr()
    system.preopen_dir(".", ".")
    store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
    store.set_wasi(system)
    linker.define_wasi()
    start = linker.instantiate(store, wasmtime.Module.from_file(engine, arguments[0])).exports(store)["_start"]
    assert isinstance(start, wasmtime.Func)
    try:
        start(store)
    except wasmtime.ExitTrap as exited:
        return int(exited.code)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
