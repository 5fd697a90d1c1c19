"""Fits each model to each target, and prints the outcomes as a Markdown table."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import report


def shape_flags(model: Path) -> list[str]:
    sample = model.with_suffix(".inputs") / "0.npz"
    arrays = dict(np.load(sample)) if sample.exists() else {}
    return [f"--shape={name}:{','.join(map(str, array.shape))}" for name, array in arrays.items() if array.ndim > 0]


def outcome(model: Path, target: str, confirm: bool) -> str:
    needs_shapes = any(
        cause["code"] == "open-shape" for cause in report("check", model, "-t", target).get("causes", [])
    )
    flags = [*(shape_flags(model) if needs_shapes else []), *(["--confirm"] if confirm else [])]
    with tempfile.TemporaryDirectory() as folder:
        result = report("fix", model, "-t", target, "-o", Path(folder, "fitted.onnx"), *flags)
    if result["kind"] == "error":
        sys.exit(f"error: {result['message']}; {result['next_step']}")
    if result["fits"]:
        return "fits"
    return str(result["confirmation"]["verdict"]) if result["confirmation"] else "declined"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev table", description=__doc__)
    parser.add_argument("folder", type=Path, help="of NAME.onnx; NAME.inputs/0.npz gives sizes for open axes")
    parser.add_argument("-t", "--targets", required=True, help="with commas between")
    parser.add_argument("--confirm", action="store_true", help="ask the real compilers, which must be installed")
    options = parser.parse_args()
    targets, models = options.targets.split(","), sorted(options.folder.glob("*.onnx"))
    if not models:
        parser.error(f"{options.folder} has no .onnx file")
    print(f"| Model | {' | '.join(targets)} |\n|---|{'---|' * len(targets)}")
    for model in models:
        cells = [outcome(model, target, options.confirm) for target in targets]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
