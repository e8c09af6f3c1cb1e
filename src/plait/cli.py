"""The `plait` command."""

from __future__ import annotations

import argparse
import io
import os
import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import plait
from plait.engine.base.errors import format_source
from plait.engine.base.state import current_source
from plait.engine.cpu import llvm
from plait.engine.runtime import disk_cache, threads

_SIMD_FEATURES = ("sse4.2", "avx", "avx2", "fma", "avx512f", "neon", "sve")
_NO_CACHE = "There is no cache without a home folder. Set PLAIT_CACHE_DIR to have one."


def _demo(_: argparse.Namespace) -> None:
    from plait.demo import sampled_circuit, state_space

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # It draws a circuit, which a code page cannot.
    state_space.main()
    print()
    sampled_circuit.main()


def _info(_: argparse.Namespace) -> None:
    target, folder, entries = llvm.host(), disk_cache.folder(), disk_cache.entries()
    present = target.features.split(",")
    megabytes = sum(status.st_size for _, status in entries) / 1e6
    facts = {
        "plait": plait.__version__,
        "Python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "llvmlite")},
        "LLVM": ".".join(map(str, llvm.VERSION)),
        "target": f"{target.triple}, {target.cpu}",
        "features": " ".join(name for name in _SIMD_FEATURES if f"+{name}" in present),
        "vectors": f"{8 * target.vector_bytes} bits",
        "threads": threads.thread_count(),
        "cache": f"{folder}: {len(entries)} entries, {megabytes:.1f} MB" if folder else _NO_CACHE,
    }
    for name, fact in facts.items():
        print(f"{name:9} {fact}")


def _clear_cache(_: argparse.Namespace) -> None:
    folder = disk_cache.folder()
    print(f"Removed {disk_cache.shrink(0)} entries from {folder}." if folder else _NO_CACHE)


def _run(options: argparse.Namespace) -> None:
    from plait.interop._launch import launch

    if not (command := options.module or options.script):
        sys.exit("plait: name a script, as in `plait run fit.py`, or a module, with -m.")
    if not (options.module or os.path.exists(command[0])):
        sys.exit(f"plait: there is no script {command[0]!r}. For a module, use -m.")
    launch(command[0], command[1:], bool(options.module), options.report)


def _export(options: argparse.Namespace) -> None:
    from plait.api.export.command import export_named

    exported, (header, library) = export_named(
        options.function, options.arguments, options.output, options.target, options.cpu
    )
    print(f"Wrote {header}. Link with: {' '.join([str(library), *exported.link_flags])}")


def _add_export(commands: Any) -> None:
    export = commands.add_parser("export", help="compile a function to a C library")
    export.add_argument("function", metavar="module:function")
    export.add_argument(
        "arguments",
        nargs="*",
        metavar="argument",
        help="a type such as f64 or 'f32[n,3]', a variable of the module, or a tuple, list or dict "
        "of those; by default, the module's variables that have the parameters' names",
    )
    export.add_argument(
        "-o", "--output", help="such as build/kalman, for kalman.h and libkalman.a in build"
    )
    export.add_argument("--target", help="a target triple, such as aarch64-linux-gnu")
    export.add_argument("--cpu", help="a CPU, such as cortex-a72, x86-64-v3 or native")
    export.set_defaults(run=_export)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="plait", description=plait.__doc__)
    parser.add_argument("--version", action="version", version=plait.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")
    commands.add_parser("demo", help="fit models to real data").set_defaults(run=_demo)
    commands.add_parser("info", help="print versions, CPU, threads, cache").set_defaults(run=_info)
    run = commands.add_parser("run", help="run a JAX program on plait")
    run.add_argument("--report", action="store_true", help="list what was compiled, at the end")
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module, with arguments")
    run.add_argument("script", nargs=argparse.REMAINDER, help="a Python file, with its arguments")
    run.set_defaults(run=_run)
    _add_export(commands)
    cache = commands.add_parser("cache", help="manage the cache of compiled code")
    actions = cache.add_subparsers(required=True, metavar="action")
    actions.add_parser("clear", help="empty it").set_defaults(run=_clear_cache)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        options = _parser().parse_args(arguments)
        options.run(options)
    except (plait.PlaitError, OSError) as error:
        launcher = current_source()  # Its line would tell the user nothing.
        message = str(error).replace(f"\n{format_source(launcher)}", "") if launcher else error
        sys.exit(f"plait: {message}")
