"""What a worker is asked, and the ways in which it can answer. Workers run on Python 3.8 and later."""

from __future__ import annotations

import json
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Dict, Optional, Sequence

import numpy as np

Arrays = Dict[str, Any]
# Runs the compiled model on one input set, and gives the outputs in the model's order.
Runner = Callable[[Arrays], Sequence[Any]]
# Compiles a model. Any exception but the two below is a refusal.
Worker = Callable[["Job"], Optional[Runner]]


class FallbackError(Exception):
    """The model loads, but part of it would run on the CPU."""


class UnavailableError(Exception):
    """The compiler itself is missing or broken, which says nothing about the model."""


@dataclass(frozen=True)
class Job:
    """One model, in a folder of its own that is the working directory."""

    model: str
    input_names: list[str]
    outputs: list[str]
    input_sets: int
    # Where to write the compiled file. Empty if it is not wanted.
    compiled: str
    # Values for the options of the recipe. One that nobody has set, and that has no default, is absent.
    options: dict[str, str] = field(default_factory=dict)
    # What the model costs is wanted, in place of its results. A worker that has no figures to report is timed.
    measures: bool = False

    @staticmethod
    def read() -> Job:
        return Job(**json.loads(Path("job.json").read_text()))

    def inputs(self) -> list[Arrays]:
        """Each set is in the order of the model's inputs."""
        sets = [np.load(f"inputs-{number}.npz") for number in range(self.input_sets)]
        return [{name: arrays[name] for name in self.input_names if name in arrays} for arrays in sets]

    def copy_model(self) -> str:
        """A copy in the working folder, for a converter that writes beside its input or over it."""
        return shutil.copyfile(self.model, "model.onnx")

    def accept(self) -> None:
        """Settles the verdict, before a stand-in or a simulator starts. Their own failures then mean nothing."""
        conclude("accepted")

    def report(self, **figures: float) -> None:
        """The compiler's own figures for the model. A cost table is fitted to the first."""
        Path("figures.json").write_text(json.dumps(list(figures.items())))

    def log(self) -> str:
        """All that the compiler has printed so far."""
        sys.stdout.flush()
        sys.stderr.flush()
        return Path("log.txt").read_text(errors="replace")


def in_32_bits(array: Any) -> Any:
    """For runtimes that hold every float as float32, and every other number as int32."""
    return np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int32)


def conclude(verdict: str, message: str = "") -> None:
    """Records the verdict. A later one replaces it, and a crash leaves it standing."""
    draft = Path("verdict.draft")
    draft.write_text(json.dumps({"verdict": verdict, "message": message.encode(errors="replace").decode()}))
    draft.replace("verdict.json")
