"""The sub-commands of ./dev. Each takes the words after its name and gives the exit code."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from scripts import arm, build, lint, package, sanitize
from scripts.environment import ROOT, call, must

MACHINES = ["x86_64", "aarch64"]


def build_command(_: list[str]) -> int:
    """Build build/bin/onnxfit."""
    build.build()
    return 0


def run_command(words: list[str]) -> int:
    """Build, then run onnxfit with these arguments."""
    build.build()
    os.execv(build.BINARY, ["onnxfit", *words])


def test_command(words: list[str]) -> int:
    """Build, then test the C++ modules, the C++ package and the wheel."""
    parser = argparse.ArgumentParser("./dev test", description=test_command.__doc__)
    parser.add_argument("module", nargs="?", help="only this module's tests, as in `rules`; or `library`, or `python`")
    parser.add_argument("--sanitize", action="store_true", help="the C++ tests, under ASan and UBSan")
    parser.add_argument("--update-docs", action="store_true", help="rewrite generated pages and the output in examples")
    options = parser.parse_args(words)
    if options.sanitize:
        return sanitize.test(options.module)
    if options.module == "python" or options.update_docs:
        return package.test_wheel(["--update-docs"] if options.update_docs else [])
    if options.module == "library":
        return package.test_library()
    if options.module is not None:
        build.build([f"{options.module}_test"])
        return call(build.BUILD / "bin" / f"{options.module}_test", "--gtest_brief=1")
    build.build([])
    must("ctest", "--test-dir", build.BUILD, "--output-on-failure", "--parallel", str(os.cpu_count()))
    return package.test_library() or package.test_wheel([])


def wheel_command(words: list[str]) -> int:
    """Build a wheel into dist/."""
    parser = argparse.ArgumentParser("./dev wheel", description=wheel_command.__doc__)
    parser.add_argument("--pure", action="store_true", help="for any platform, with Runner alone")
    parser.add_argument("--machine", choices=MACHINES, default="x86_64", help="aarch64 is also tried under QEMU")
    options = parser.parse_args(words)
    folder = ROOT / "dist"
    wheel = package.pure_wheel(folder) if options.pure else package.manylinux_wheel(folder, options.machine)
    if options.machine == "aarch64" and not options.pure:
        arm.test_wheel(wheel)
    print(wheel)
    return 0


def fuzz_command(words: list[str]) -> int:
    """Fit random graphs to every target, and compare the results."""
    build.build(["fuzz_graphs"])
    return call(build.BUILD / "bin" / "fuzz_graphs", *words)


def fuzz_readers_command(words: list[str]) -> int:
    """Fuzz the readers of models, .npz files, arguments and target files."""
    parser = argparse.ArgumentParser("./dev fuzz-readers", description=fuzz_readers_command.__doc__)
    parser.add_argument("seconds", type=int, nargs="?", default=60, help="for each reader")
    parser.add_argument("--reader", choices=sanitize.READERS, help="only this one")
    options = parser.parse_args(words)
    return sanitize.fuzz([options.reader] if options.reader else sanitize.READERS, options.seconds)


def benchmark(script: str, description: str) -> Callable[[list[str]], int]:
    def command(words: list[str]) -> int:
        build.build()
        return call("python", ROOT / "bench" / f"{script}.py", *words)

    command.__doc__ = description
    return command


def lint_command(words: list[str]) -> int:
    """Run clang-format, clang-tidy, ruff and mypy."""
    parser = argparse.ArgumentParser("./dev lint", description=lint_command.__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat in place")
    parser.add_argument("files", nargs="*", help="run clang-tidy on these alone")
    options = parser.parse_args(words)
    return lint.lint(options.fix, options.files)


def install_command(words: list[str]) -> int:
    """Install the command, the C++ library and its CMake package under a folder."""
    parser = argparse.ArgumentParser("./dev install", description=install_command.__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--command-only", action="store_true")
    parser.add_argument("--machine", choices=MACHINES, default="x86_64", help="for aarch64, only the command is built")
    options = parser.parse_args(words)
    if options.machine == "aarch64":
        arm.install(options.prefix)
    else:
        build.install(options.prefix, with_library=not options.command_only)
    return 0


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "build": build_command,
    "run": run_command,
    "test": test_command,
    "fuzz": fuzz_command,
    "fuzz-readers": fuzz_readers_command,
    "bench": benchmark("bench", "Time `simplify` beside onnxsim and OnnxSlim."),
    "checked": benchmark("checked", "Time `fix` with its verification beside onnxsim with its check."),
    "scale": benchmark("scale", "Time onnxfit on very deep and very heavy models."),
    "table": benchmark("table", "Print which models of a folder fit which targets."),
    "quantization": benchmark("quantization", "Compare `onnxfit quantize` with ONNX Runtime's quantizer."),
    "healing": benchmark("healing", "Count the refusals that `fix --confirm` mends without their constraint."),
    "lint": lint_command,
    "wheel": wheel_command,
    "install": install_command,
}


def main(words: list[str]) -> int:
    if words and words[0] in COMMANDS:
        return COMMANDS[words[0]](words[1:])
    asked = words[:1] in (["-h"], ["--help"])
    lines = [f"  {name:14}{command.__doc__}" for name, command in COMMANDS.items()]
    print("usage: ./dev COMMAND [ARGUMENTS]", *lines, sep="\n", file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2
