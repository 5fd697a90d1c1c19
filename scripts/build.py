"""Configures and builds with CMake."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.environment import ROOT, prefix, variables

BUILD = ROOT / "build"
BINARY = BUILD / "bin" / "onnxfit"


def quietly(*command: str | Path) -> None:
    """Build output is progress, so it goes to stderr, and `./dev run` prints only what onnxfit does."""
    status = subprocess.run([str(word) for word in command], stdout=sys.stderr, env=variables()).returncode
    if status != 0:
        sys.exit(status)


def build(targets: Sequence[str] = ("onnxfit",), folder: Path = BUILD, options: Sequence[str] = ()) -> None:
    """With no targets, builds everything."""
    settings = [
        f"-DCMAKE_CXX_COMPILER={prefix() / 'bin/clang++'}",
        f"-DCMAKE_PREFIX_PATH={prefix()}",
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        "-DCMAKE_LINKER_TYPE=MOLD",
        "-DONNXFIT_OWN_TOOLCHAIN=ON",
        *options,
    ]
    stamp = folder / "settings.txt"
    if not stamp.exists() or stamp.read_text() != "\n".join(settings):
        # CMake keeps what it has found in another toolchain.
        fresh = [] if stamp.exists() and stamp.read_text().startswith(settings[0]) else ["--fresh"]
        quietly("cmake", *fresh, "--log-level=WARNING", "-S", ROOT, "-B", folder, "-G", "Ninja", *settings)
        stamp.write_text("\n".join(settings))
    quietly("ninja", "-C", folder, *([] if sys.stderr.isatty() else ["--quiet"]), *targets)


def install(destination: Path, with_library: bool, folder: Path = BUILD, options: Sequence[str] = ()) -> None:
    """The result carries the libraries that it needs, and runs from anywhere."""
    build(["onnxfit", "onnxfit_library"] if with_library else ["onnxfit"], folder, options)
    for component in ["library", "command"] if with_library else ["command"]:
        # CMake warns of each library that it finds in the toolchain, which is where they are meant to come from.
        command = ["cmake", "--install", str(folder), "--prefix", str(destination.resolve()), "--component", component]
        done = subprocess.run([*command, "--strip"], capture_output=True, text=True, env=variables())
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)
