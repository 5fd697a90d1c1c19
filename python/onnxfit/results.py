"""What the functions return. The fields are those of the JSON reports in docs/reference/report.schema.json."""

from __future__ import annotations

import dataclasses
import typing
from dataclasses import dataclass
from typing import Any, Optional, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int
    code: str
    module: str


@dataclass(frozen=True)
class Cause:
    code: str
    constraint: str
    summary: str
    op: str
    nodes: list[str]
    source: SourceLine
    downstream_nodes: int
    effect: str
    compiler_says: str
    evidence: str
    fixable: bool
    remedy: str
    exactness: str
    rules: list[str]
    declined: list[str]
    extra_work: float


@dataclass(frozen=True)
class Caution:
    code: str
    message: str


@dataclass(frozen=True)
class LayerSnr:
    tensor: str
    node: str
    op: str
    #: Both in dB.
    snr: float
    drop: float


@dataclass(frozen=True)
class Verification:
    #: "equal", "different" or "unverified"
    status: str
    input_sets: int
    largest_error: float
    output: str
    first_tensor: str
    reason: str
    notes: list[str]
    #: In dB, if a quantized model rounds to other levels here and there.
    snr: Optional[float] = None
    #: From verify() with `layers`.
    layers: Optional[list[LayerSnr]] = None

    def __bool__(self) -> bool:
        return self.status == "equal"


@dataclass(frozen=True)
class Confirmation:
    #: "accepted", "refused", "fallback", "miscomputed", "crashed" or "stalled"
    verdict: str
    compiler: str
    message: str
    log: str
    seconds: float
    input_sets: int
    stand_in: str
    #: The path of the compiled file, where there is one.
    compiled: str
    #: What the compiler says that the model costs, if it was asked.
    figures: Optional[dict[str, float]] = None


@dataclass(frozen=True)
class Estimate:
    fitted: InfoResult
    #: Both are shares of the original's work.
    extra_work: float
    host_share: float
    measured: Optional[Confirmation]


@dataclass(frozen=True)
class CheckResult:
    model: str
    target: str
    fits: bool
    fixable: bool
    causes: list[Cause]
    warnings: list[Caution]
    next_command: str
    confirmation: Optional[Confirmation]
    #: From fix(), and from check() with several targets.
    estimate: Optional[Estimate] = None

    def __bool__(self) -> bool:
        return self.fits


class CheckResults(dict[str, CheckResult]):
    """By the target's name. It is true if the model fits them all."""

    def __bool__(self) -> bool:
        return all(self.values())


@dataclass(frozen=True)
class InterfaceChange:
    name: str
    #: "input" or "output"
    port: str
    before: str
    after: str
    padded: bool
    how: str = ""


@dataclass(frozen=True)
class SizeRepair:
    op: str
    node: str
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class Resizing:
    repairs: list[SizeRepair]
    checked: list[str]
    notes: list[str]


@dataclass(frozen=True)
class FixResult:
    fits: bool
    output: str
    opset: int
    nodes_before: int
    nodes_after: int
    extra_work: float
    resizing: Optional[Resizing]
    interface: list[InterfaceChange]
    assumptions: list[str]
    notes: list[str]
    verification: Optional[Verification]
    confirmation: Optional[Confirmation]
    learned: str
    original: CheckResult
    #: The fitted onnx.ModelProto, if no output path was given.
    model: Any = dataclasses.field(default=None, repr=False)
    learned_file: str = ""

    def __bool__(self) -> bool:
        return self.fits


@dataclass(frozen=True)
class QuantizeResult:
    succeeded: bool
    output: str
    bits: int
    bytes: int
    calibration_sets: int
    test_sets: int
    #: In dB, on the test sets. None if the model could not be fitted.
    snr: Optional[float]
    layers: int
    widened_layers: list[str]
    interface: list[InterfaceChange]
    assumptions: list[str]
    notes: list[str]
    verification: Optional[Verification]
    original: CheckResult
    #: The quantized onnx.ModelProto, if no output path was given.
    model: Any = dataclasses.field(default=None, repr=False)

    def __bool__(self) -> bool:
        return self.succeeded


@dataclass(frozen=True)
class Port:
    name: str
    type: str
    #: None for an unknown rank. An open axis is -1.
    shape: Optional[list[int]]


@dataclass(frozen=True)
class HostNode:
    name: str
    op: str
    why: str


@dataclass(frozen=True)
class Stage:
    model: str
    #: "target" or "host"
    runs_on: str
    inputs: list[Port]
    outputs: list[Port]
    nodes: int
    work: float
    host_nodes: list[HostNode]
    confirmation: Optional[Confirmation] = None
    #: With buckets, the capacities of its variant.
    sizes: Optional[dict[str, int]] = None


@dataclass(frozen=True)
class SplitResult:
    succeeded: bool
    output: str
    stages: list[Stage]
    padded_outputs: list[str]
    assumptions: list[str]
    notes: list[str]
    verification: Optional[Verification]
    original: CheckResult
    learned: str = ""
    learned_file: str = ""
    interface: list[InterfaceChange] = dataclasses.field(default_factory=list)

    def __bool__(self) -> bool:
        return self.succeeded


@dataclass(frozen=True)
class TensorInfo:
    name: str
    #: "float[batch,3,224,224]"
    form: str
    #: An operator, "input" or "weight"
    source: str
    node: str


@dataclass(frozen=True)
class OperatorInfo:
    op: str
    nodes: int
    work: float


@dataclass(frozen=True)
class InfoResult:
    model: str
    opset: int
    ir_version: int
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    nodes: int
    operators: list[OperatorInfo]
    parameters: int
    weight_bytes: int
    peak_bytes: int
    multiply_adds: float
    is_static: bool
    tensors: list[TensorInfo]
    notes: list[str]


@dataclass(frozen=True)
class SizeLimit:
    #: "weight", "baked" or "structure"
    kind: str
    op: str
    node: str
    weight: str
    weight_type: str
    problem: str
    source: SourceLine


@dataclass(frozen=True)
class AxisSizes:
    input: str
    axis: int
    declared: str
    as_is: str
    repaired: str
    tried_up_to: int
    limit: Optional[SizeLimit]
    limit_after_repair: Optional[SizeLimit]


@dataclass(frozen=True)
class SizeCoupling:
    condition: str
    limit: SizeLimit
    examples: list[str]


@dataclass(frozen=True)
class SizeRelation:
    condition: str
    op: str
    node: str


@dataclass(frozen=True)
class SizeVerdict:
    #: "works", "baked" or "refused"
    verdict: str
    limits: list[SizeLimit]
    repairs: list[SizeRepair]
    nearest: list[str]
    alternatives: list[str]
    next_command: str


@dataclass(frozen=True)
class ShapesResult:
    model: str
    axes: list[AxisSizes]
    couplings: list[SizeCoupling]
    asked: Optional[SizeVerdict]
    notes: list[str]
    relations: list[SizeRelation] = dataclasses.field(default_factory=list)


def decode(kind: type[T], report: Any) -> T:
    """Builds a dataclass from its JSON, by its annotations. Keys that it does not have are left aside."""

    def convert(annotation: Any, value: Any) -> Any:
        inner = typing.get_args(annotation)
        if value is None or not (inner or dataclasses.is_dataclass(annotation)):
            return value
        if not inner:
            hints = typing.get_type_hints(annotation)
            return annotation(**{name: convert(hint, value.get(name)) for name, hint in hints.items()})
        return [convert(inner[0], item) for item in value] if isinstance(value, list) else convert(inner[0], value)

    return typing.cast(T, convert(kind, report))
