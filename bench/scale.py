"""Times onnxfit on very deep and very heavy models, and prints a Markdown table. It needs 8 GB of disk."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from harness import BUILD, ONNXFIT, install_peers, machine, measure, models_script

RUNS, LIMIT_SECONDS = 3, 300


def best_of(command: list[str | Path], results: Path) -> str:
    runs = []
    for _ in range(RUNS):
        for stale in results.iterdir():
            stale.unlink()
        runs.append(measure(command, LIMIT_SECONDS))
    best = min(runs, key=lambda run: run.seconds)
    if best.failure:
        sys.exit(f"error: {' '.join(map(str, command))}: {best.failure}")
    return f"{best.seconds:.2f} s, {best.megabytes:,.0f} MB"


def print_table(onnxfit: Path, models: Path, results: Path) -> None:
    output = results / "out.onnx"

    def timed(verb: str, model: str, *flags: str) -> str:
        return best_of([onnxfit, verb, models / model, "-o", output, *flags], results)

    print(f"Each cell: wall time and peak memory, the best of {RUNS} runs. {machine()}.\n")
    print("| Case | Measured |\n|---|---|")
    for nodes in (10_000, 100_000):
        model = f"nodes_{nodes}.onnx"
        print(f"| {nodes:,} nodes, `simplify` | {timed('simplify', model)} |")
        fitted = timed("fix", model, "-t", "myriad", "--shape", "1,8,16", "--no-verify")
        print(f"| {nodes:,} nodes, `fix -t myriad --no-verify` | {fitted} |")
    for gigabytes in (1, 3):
        model = f"weights_{gigabytes}.onnx"
        copied = best_of(["cp", "--reflink=never", *models.glob(f"{model}*"), results], results).partition(",")[0]
        print(f"| {gigabytes} GB of weights, `simplify` | {timed('simplify', model)}, where `cp` takes {copied} |")
    folded = timed("simplify", "large_constant.onnx")
    print(f"| Constants that would fold to 256 MB | {folded}; the result has {output.stat().st_size} bytes |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev scale", description=__doc__)
    parser.add_argument("--onnxfit", type=Path, default=ONNXFIT, help="the program to time")
    parser.add_argument("--peers", type=Path, default=BUILD / "bench" / "peers", help="a Python environment for onnx")
    options = parser.parse_args()
    install_peers(options.peers)
    with tempfile.TemporaryDirectory() as models, tempfile.TemporaryDirectory() as results:
        models_script(options.peers, "make-large", models)
        print_table(options.onnxfit, Path(models), Path(results))


if __name__ == "__main__":
    main()
