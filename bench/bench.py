"""Times `onnxfit simplify` beside onnxsim and OnnxSlim, each as a whole process, and prints a Markdown table."""

from __future__ import annotations

import argparse
import hashlib
import json
import shutil
import statistics
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from harness import BUILD, ONNXFIT, PEERS, Run, install_peers, machine, measure, models_script

# These fusions write operators that only ONNX Runtime has, so their node counts would not compare.
FLAGS = {"onnxsim": ["--skip-optimization", "fuse_attention", "fuse_gqa"]}


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.peers: Path = options.peers
        install_peers(self.peers)

    def count_nodes(self, model: Path) -> int:
        return int(models_script(self.peers, "count", model))

    def models(self) -> list[Path]:
        given: list[Path] = self.options.models
        if not given:
            given = [BUILD / "bench" / "models"]
            models_script(self.peers, "make", given[0])
        return [model for path in given for model in (sorted(path.glob("*.onnx")) if path.is_dir() else [path])]

    def simplify(self, tool: str, model: Path) -> Run:
        ours = tool == "onnxfit"
        program = [self.options.onnxfit, "simplify"] if ours else [self.peers / "bin" / tool]
        with tempfile.TemporaryDirectory() as folder:
            output, runs = Path(folder) / f"{model.stem}.{tool}.onnx", []
            for _ in range(self.options.runs):
                for stale in Path(folder).iterdir():
                    stale.unlink()
                runs.append(measure([*program, model, output, *FLAGS.get(tool, [])], self.options.limit))
                if runs[-1].failure or not output.exists():
                    return replace(runs[-1], failure=runs[-1].failure or "failed")
            if self.options.keep:
                shutil.copytree(folder, self.options.keep, dirs_exist_ok=True)
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            return replace(min(runs, key=self.time_of), nodes=self.count_nodes(output), file_bytes=size)

    def peer(self, tool: str, model: Path) -> Run:
        if self.options.cache is None:
            return self.simplify(tool, model)
        with model.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        kept = self.options.cache / f"{PEERS[tool]}-{digest}.json"
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(asdict(self.simplify(tool, model))))
        return Run(**json.loads(kept.read_text()))

    def time_of(self, run: Run) -> float:
        return run.cpu_seconds if self.options.cpu_time else run.seconds

    def cell(self, run: Run) -> str:
        return run.failure or f"{self.time_of(run):.3f} s, {run.megabytes:,.0f} MB, {run.nodes:,}"

    def print_table(self) -> bool:
        """Returns whether onnxfit succeeded on every model."""
        models = self.models()
        print(f"Each cell: {'CPU' if self.options.cpu_time else 'wall'} time, peak memory, nodes left. {machine()}.\n")
        print("| Model | Nodes | onnxfit | onnxsim | OnnxSlim | Faster by |\n|---|--:|--:|--:|--:|--:|")
        speedups, node_ratios, succeeded = [], [], True
        for model in models:
            ours, peers = self.simplify("onnxfit", model), [self.peer(tool, model) for tool in PEERS]
            finished, speedup = [run for run in peers if not run.failure], ""
            succeeded = succeeded and not ours.failure
            if finished and not ours.failure:
                speedups.append(min(map(self.time_of, finished)) / self.time_of(ours))
                node_ratios.append(max(ours.nodes, 1) / max(min(run.nodes for run in finished), 1))
                speedup = f"{speedups[-1]:.0f}x"
            cells = [model.stem, f"{self.count_nodes(model):,}", *map(self.cell, [ours, *peers]), speedup]
            print(f"| {' | '.join(cells)} |", flush=True)
        if speedups:
            faster, larger = statistics.geometric_mean(speedups), statistics.mean(node_ratios) - 1
            print(
                f"\nOn {len(speedups)} models, onnxfit is {faster:.1f} times as fast as the faster peer (geometric "
                f"mean), and its node count is {larger:+.1%} from the better peer's (mean)."
            )
        return succeeded


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="files or folders (default: models that it makes)")
    parser.add_argument("--onnxfit", type=Path, default=ONNXFIT, help="the program to time")
    parser.add_argument("--peers", type=Path, default=BUILD / "bench" / "peers", help="their Python environment")
    parser.add_argument("--runs", type=int, default=1, help="run each tool this often and take its best time")
    parser.add_argument("--limit", type=float, default=300, help="seconds allowed for one run")
    parser.add_argument("--cpu-time", action="store_true", help="compare CPU time, for a busy machine")
    parser.add_argument("--cache", type=Path, help="a folder in which the peers' results are kept and reused")
    parser.add_argument("--keep", type=Path, help="a folder for the simplified models")
    options = parser.parse_args()
    for path in [options.onnxfit, *options.models]:
        if not path.exists():
            parser.error(f"{path} does not exist")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    return 0 if Bench(options).print_table() else 1


if __name__ == "__main__":
    sys.exit(main())
