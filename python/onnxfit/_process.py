"""Runs the command as a process, so that its libraries never meet those of `onnx` or `onnxruntime`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class OnnxfitError(Exception):
    """Bad usage or a broken file. Its text is what the command prints."""

    def __init__(self, message: str, next_step: str = "") -> None:
        super().__init__(f"{message}; {next_step}" if next_step else message)
        self.message, self.next_step = message, next_step


def _binary_path() -> Path:
    return Path(os.environ.get("ONNXFIT_BINARY") or Path(__file__).with_name("native") / "bin" / "onnxfit")


def has_binary() -> bool:
    return _binary_path().is_file()


def binary() -> Path:
    if not has_binary():
        raise OnnxfitError(
            f"{_binary_path()} is missing, and only Runner works without it",
            "install the wheel for Linux on x86-64 or aarch64, or set ONNXFIT_BINARY to a built onnxfit",
        )
    return _binary_path()


def version() -> str:
    if not has_binary():
        from importlib import metadata

        return metadata.version("onnxfit")
    return subprocess.run([binary(), "--version"], capture_output=True, text=True, check=True).stdout.split()[-1]


def call(command: str, words: Sequence[str]) -> dict[str, Any]:
    """The JSON report, whether the answer was yes or no."""
    done = subprocess.run([str(binary()), command, "--json", *words], capture_output=True, stdin=subprocess.DEVNULL)
    try:
        report: dict[str, Any] = json.loads(done.stdout)
    except ValueError:
        said = done.stderr.decode(errors="replace").strip()
        raise OnnxfitError(f"onnxfit {command} ended with status {done.returncode}: {said}") from None
    if any(word.startswith(("--dump-after", "--time-passes")) for word in words):
        sys.stderr.write(done.stderr.decode(errors="replace"))
    if report["kind"] == "error":
        raise OnnxfitError(report["message"], report["next_step"])
    return report
