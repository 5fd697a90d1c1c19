"""Runs the command as a process, so that its libraries never meet those of `onnx` or `onnxruntime`."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class OnnxfitError(Exception):
    """Bad usage or a broken file. Its text is what the command prints."""

    def __init__(self, message: str, next_step: str = "") -> None:
        super().__init__(f"{message}; {next_step}" if next_step else message)
        self.message, self.next_step = message, next_step


def binary() -> Path:
    path = Path(os.environ.get("ONNXFIT_BINARY") or Path(__file__).with_name("native") / "bin" / "onnxfit")
    if not path.is_file():
        raise OnnxfitError(f"{path} is missing", "install the wheel again, or set ONNXFIT_BINARY to a built onnxfit")
    return path


def version() -> str:
    return subprocess.run([binary(), "--version"], capture_output=True, text=True, check=True).stdout.split()[-1]


def call(command: str, words: Sequence[str]) -> dict[str, Any]:
    """The JSON report, whether the answer was yes or no."""
    done = subprocess.run([str(binary()), command, "--json", *words], capture_output=True, stdin=subprocess.DEVNULL)
    try:
        report: dict[str, Any] = json.loads(done.stdout)
    except ValueError:
        said = done.stderr.decode(errors="replace").strip()
        raise OnnxfitError(f"onnxfit {command} ended with status {done.returncode}: {said}") from None
    if report["kind"] == "error":
        raise OnnxfitError(report["message"], report["next_step"])
    return report
