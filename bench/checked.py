"""Times `onnxfit fix` with its verification beside onnxsim with its check, and prints a Markdown table."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import BUILD, ONNXFIT, install_peers, machine, measure
from table import shape_flags


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev checked", description=__doc__)
    parser.add_argument("folder", type=Path, help="NAME.onnx, each with a sample in NAME.inputs/0.npz for its sizes")
    parser.add_argument("-t", "--target", default="openvino-2026")
    parser.add_argument("--peers", type=Path, default=BUILD / "bench" / "peers", help="their Python environment")
    options = parser.parse_args()
    install_peers(options.peers)
    print(f"Wall time of one run on {machine()}.\n\n| Model | onnxfit | onnxsim | Faster by |\n|---|--:|--:|--:|")
    speedups = []
    for model in sorted(options.folder.glob("*.onnx")):
        shapes = [flag.removeprefix("--shape=") for flag in shape_flags(model)]
        with tempfile.TemporaryDirectory() as folder:
            fix = [ONNXFIT, "fix", model, "-t", options.target, "-o", Path(folder, "fitted.onnx")]
            ours = measure([*fix, *shape_flags(model)], 300)
            simplify = [options.peers / "bin/onnxsim", model, Path(folder, "simple.onnx"), "1"]
            theirs = measure([*simplify, "--overwrite-input-shape", *shapes], 300)
        cells = [run.failure or f"{run.seconds:.2f} s" for run in (ours, theirs)]
        if not ours.failure and not theirs.failure:
            speedups.append(theirs.seconds / ours.seconds)
            cells.append(f"{speedups[-1]:.1f}x")
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)
    print(f"\nOn {len(speedups)} models, onnxfit is {statistics.geometric_mean(speedups):.1f} times as fast.")


if __name__ == "__main__":
    main()
