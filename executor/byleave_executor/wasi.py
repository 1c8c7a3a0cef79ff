"""Runs a declared tool's WASI module, as a job. It gets its arguments, and folders to read."""

import importlib.util
import json
import os
import sys
from contextlib import suppress

TRAPPED = 134
"""As for a program that aborts."""


def _load_wasmtime(folder: str) -> None:
    """By its own folder, which is all that the cell shows of the packages beside it."""
    spec = importlib.util.spec_from_file_location("wasmtime", f"{folder}/__init__.py")
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def main() -> None:
    given = json.loads(sys.argv[1])
    _load_wasmtime(given["wasmtime"])
    import wasmtime

    wasi = wasmtime.WasiConfig()
    wasi.argv = sys.argv[2:]
    # Go finds relative paths by PWD, and C and Rust by the folder that is named ".".
    wasi.env = [(name, os.environ[name]) for name in dict.fromkeys(["PWD", *given["env"]])]
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in given["read"])
    try:
        wasi.preopen_dir(".", ".", fs_mutable=False)
        for folder in dict.fromkeys(folders):
            with suppress(wasmtime.WasmtimeError):  # The module is then told that the path is not there.
                wasi.preopen_dir(folder, folder, fs_mutable=False)
        config = wasmtime.Config()
        config.cranelift_opt_level = "none"  # A tool's run is short, so compiling takes most of its time.
        engine = wasmtime.Engine(config)
        linker, store = wasmtime.Linker(engine), wasmtime.Store(engine)
        linker.define_wasi()
        store.set_wasi(wasi)
        instance = linker.instantiate(store, wasmtime.Module.from_file(engine, given["module"]))
        if not isinstance(start := instance.exports(store).get("_start"), wasmtime.Func):
            sys.exit(f"{given['module']} is not a WASI command: it exports no _start.")
        start(store)
    except wasmtime.ExitTrap as ended:
        sys.exit(ended.code)
    except (wasmtime.Trap, wasmtime.WasmtimeError, OSError) as error:
        sys.stderr.write(f"{given['module']}: {error}\n")
        sys.exit(TRAPPED if isinstance(error, wasmtime.Trap) else 126)
