"""One function for each command. A "no" is a result that is false; bad input raises OnnxfitError."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from onnxfit._arguments import Arrays, FilePath, Model, Samples, Scratch, Shapes, optional, path_word, repeated
from onnxfit._process import call
from onnxfit.results import CheckResult, FixResult, ShapesResult, SplitResult, Verification, decode

Ranges = Mapping[str, tuple[float, float]]


def _target_words(target: FilePath, max_rows: int | None, approximate: bool, report: FilePath | None) -> list[str]:
    words = [f"--target={path_word(target)}", *optional("--max-rows", max_rows)]
    return words + optional("--allow-approximate", approximate) + optional("--report", report)


def check(
    model: Model,
    target: FilePath,
    *,
    shapes: Shapes | None = None,
    readings: Sequence[str] = (),
    inputs: Samples | None = None,
    constants: Arrays | None = None,
    ranges: Ranges | None = None,
    definitions: Sequence[FilePath] = (),
    max_rows: int | None = None,
    allow_approximate: bool = False,
    confirm: bool = False,
    compiler: str | None = None,
    report: FilePath | None = None,
) -> CheckResult:
    """Lists every reason for which one target refuses the model."""
    with Scratch() as scratch:
        words = [scratch.model(model), *scratch.input_words(shapes, inputs, constants, ranges)]
        words += repeated("--define", map(path_word, definitions))
        words += repeated("--reading", readings) + _target_words(target, max_rows, allow_approximate, report)
        answer = call("check", words + optional("--confirm", confirm) + optional("--compiler", compiler))
    if answer["kind"] != "check":
        raise ValueError(f"check() takes one target, not '{target}'; call it once for each")
    return decode(CheckResult, answer)


def fix(
    model: Model,
    target: FilePath,
    output: FilePath | None = None,
    *,
    shapes: Shapes | None = None,
    readings: Sequence[str] = (),
    inputs: Samples | None = None,
    constants: Arrays | None = None,
    ranges: Ranges | None = None,
    definitions: Sequence[FilePath] = (),
    max_rows: int | None = None,
    allow_approximate: bool = False,
    verify: bool = True,
    partial: bool = False,
    confirm: bool = False,
    compiler: str | None = None,
    report: FilePath | None = None,
) -> FixResult:
    """Rewrites the model until the target takes it. With no `output`, the result's `model` is an onnx.ModelProto."""
    if output is None and (confirm or compiler):
        raise ValueError("confirm keeps the compiled file beside the output, so it needs an output path")
    with Scratch() as scratch:
        written = scratch.path(".onnx") if output is None else output
        words = [scratch.model(model), f"--output={path_word(written)}"]
        words += scratch.input_words(shapes, inputs, constants, ranges)
        words += repeated("--define", map(path_word, definitions))
        words += repeated("--reading", readings) + _target_words(target, max_rows, allow_approximate, report)
        words += optional("--no-verify", not verify) + optional("--partial", partial)
        result = decode(
            FixResult, call("fix", words + optional("--confirm", confirm) + optional("--compiler", compiler))
        )
        if output is not None or not result.output:
            return result
        import onnx

        return dataclasses.replace(result, output="", model=onnx.load(result.output))


def split(
    model: Model,
    target: FilePath,
    output: FilePath,
    *,
    host: Sequence[str] = (),
    cut: Sequence[str] = (),
    shapes: Shapes | None = None,
    readings: Sequence[str] = (),
    inputs: Samples | None = None,
    constants: Arrays | None = None,
    ranges: Ranges | None = None,
    definitions: Sequence[FilePath] = (),
    max_rows: int | None = None,
    allow_approximate: bool = False,
    verify: bool = True,
    confirm: bool = False,
    compiler: str | None = None,
    report: FilePath | None = None,
) -> SplitResult:
    """Fixes what can be fixed, and cuts the rest into stages for the host, in the folder `output`."""
    with Scratch() as scratch:
        words = [scratch.model(model), f"--output={path_word(output)}", *optional("--no-verify", not verify)]
        words += repeated("--define", map(path_word, definitions))
        words += repeated("--host", host) + repeated("--cut", cut) + repeated("--reading", readings)
        words += scratch.input_words(shapes, inputs, constants, ranges)
        words += optional("--confirm", confirm) + optional("--compiler", compiler)
        return decode(SplitResult, call("split", words + _target_words(target, max_rows, allow_approximate, report)))


def shapes(model: Model, shapes: Shapes | None = None) -> ShapesResult:
    """Which input sizes the model accepts or, with `shapes`, whether it accepts these."""
    with Scratch() as scratch:
        return decode(
            ShapesResult, call("shapes", [scratch.model(model), *scratch.input_words(shapes, None, None, None)])
        )


def verify(
    original: Model,
    candidate: Model,
    *,
    shapes: Shapes | None = None,
    inputs: Samples | None = None,
    constants: Arrays | None = None,
    ranges: Ranges | None = None,
    half: bool = False,
    seed: int = 0,
) -> Verification:
    """Runs both in ONNX Runtime on the same inputs."""
    with Scratch() as scratch:
        words = [scratch.model(original), scratch.model(candidate), f"--seed={seed}", *optional("--half", half)]
        answer = call("verify", words + scratch.input_words(shapes, inputs, constants, ranges))
    return decode(Verification, answer["verification"])
