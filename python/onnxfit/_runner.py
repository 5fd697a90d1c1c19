"""Runs a fitted model or a split behind the interface of the original."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxfit._arguments import Arrays, FilePath, Scratch, path_word
from onnxfit._process import OnnxfitError, call
from onnxfit.results import Port, Stage, decode

NUMPY_TYPES = {"float": "float32", "double": "float64"}
OVERFLOW_FLAG = "rows_overflowed"


class RowsOverflowed(OnnxfitError):
    """The model was fitted with max_rows, and these inputs select more. `outputs` has the rows that were kept."""

    def __init__(self, outputs: dict[str, Any]) -> None:
        super().__init__("the inputs select more rows than --max-rows kept", "fit the model with a larger one")
        self.outputs = outputs


def _aligned(sizes: Sequence[int], pattern: Sequence[int]) -> list[int] | None:
    """`sizes` with axes of size 1 added or dropped so as to fit `pattern`: [1,5,4] fits [-1,4] as [5,4]."""
    if not pattern:
        return [] if all(size == 1 for size in sizes) else None
    if sizes and pattern[-1] in (-1, sizes[-1]) and (rest := _aligned(sizes[:-1], pattern[:-1])) is not None:
        return [*rest, sizes[-1]]
    if sizes and sizes[-1] == 1 and (rest := _aligned(sizes[:-1], pattern)) is not None:
        return rest
    if pattern[-1] in (-1, 1) and (rest := _aligned(sizes, pattern[:-1])) is not None:
        return [*rest, 1]
    return None


def _converted(array: Any, port: Port) -> Any:
    """In the port's type. A float may be rounded to a narrower float; no other value may change."""
    import numpy as np

    if port.type in ("undefined", "string"):
        return array
    if array.dtype.kind not in "biuf":
        raise OnnxfitError(f"'{port.name}' holds no real numbers", f"it needs {port.type}")
    with np.errstate(all="ignore"):
        converted = array.astype(NUMPY_TYPES.get(port.type, port.type), copy=False)
        if array.dtype.kind == converted.dtype.kind == "f":
            changed = np.isfinite(array) != np.isfinite(converted)
        else:
            changed = (converted.astype(array.dtype, copy=False) != array) | ((converted < 0) != (array < 0))
    if changed.any():
        raise OnnxfitError(f"'{port.name}' is {port.type}, which cannot hold {array[changed][0]}", "convert it first")
    return converted


def _conformed(arrays: Arrays, port: Port) -> Any:
    import numpy as np

    if port.name not in arrays:
        raise OnnxfitError(f"there is no array for '{port.name}'", f"these were given: {', '.join(arrays)}")
    array = _converted(np.asarray(arrays[port.name]), port)
    if port.shape is None:
        return array
    if array.ndim == 1 and -1 not in port.shape and array.size == np.prod(port.shape):  # as devices return them
        return array.reshape(port.shape)
    if (sizes := _aligned(array.shape, port.shape)) is None:
        raise OnnxfitError(f"'{port.name}' has shape {list(array.shape)}", f"it needs {port.shape}")
    return array.reshape(sizes)


class Runner:
    """Takes and gives arrays as the original model does, whatever `fix` or `split` changed.

    runner = Runner("fitted.onnx")
    outputs = runner.run(inputs)                              # on the host
    outputs = runner.restore(device(runner.prepare(inputs)))  # on a device
    """

    def __init__(self, path: FilePath) -> None:
        """`path` is a model, or the folder of a split."""
        self.path = Path(path).absolute()
        wiring = call("run", [path_word(self.path), "--describe"])
        #: Those of the original.
        self.inputs = [decode(Port, port) for port in wiring["inputs"]]
        self.outputs = [decode(Port, port) for port in wiring["outputs"]]
        #: A model that was not split is one stage. Each `model` is a path.
        self.stages = [decode(Stage, stage) for stage in wiring["stages"]]
        self._padded = wiring["padded_outputs"]
        self._ranges = {port["name"]: port["range"] for port in wiring["inputs"] if "range" in port}
        self._frozen = {port["name"]: port for port in wiring["frozen_inputs"]}

    def prepare(self, inputs: Arrays, stage: int = 0) -> dict[str, Any]:
        """The arrays that a stage takes, in its types and shapes."""
        feed = {port.name: _conformed(inputs, port) for port in self.stages[stage].inputs}
        self._admit(inputs)
        return feed

    def _admit(self, given: Arrays) -> None:
        """Refuses an array that would go unused, or that the model was not fitted for."""
        import numpy as np

        ports = {port.name: port for port in self.inputs}
        passed_on = {port.name for stage in self.stages for port in stage.outputs}
        for name in given:
            if name in self._frozen:
                port, values = decode(Port, self._frozen[name]), self._frozen[name]["values"]
                array = _conformed(given, port).ravel()
                if values is None or not np.array_equal(array, np.array(values, float), equal_nan=True):
                    raise OnnxfitError(f"'{name}' is built into the model, with another value", "leave it out")
            elif name in ports:
                array, (low, high) = _conformed(given, ports[name]), self._ranges.get(name, (None, None))
                if (low is not None and not np.all(array >= low)) or (high is not None and not np.all(array <= high)):
                    raise OnnxfitError(f"'{name}' was fitted for values from {low} to {high}", "keep within those")
            elif name not in passed_on:
                raise OnnxfitError(f"the model has no input '{name}'", f"its inputs are: {', '.join(ports)}")

    def restore(self, outputs: Arrays) -> dict[str, Any]:
        """Crops padded outputs, and gives each the original's type and rank. Flat arrays will do."""
        import numpy as np

        saved = {port.name: port for stage in self.stages for port in stage.outputs}
        own = {port.name for port in self.outputs}
        restored = {}
        for port in self.outputs:
            array, sizes = _conformed(outputs, saved[port.name]), f"{port.name}_shape"
            if port.name in self._padded:
                array = array[tuple(slice(int(size)) for size in np.ravel(_conformed(outputs, saved[sizes])))]
            restored[port.name] = _conformed({port.name: array}, port)
        if OVERFLOW_FLAG in saved.keys() - own and np.any(_conformed(outputs, saved[OVERFLOW_FLAG])):
            raise RowsOverflowed(restored)
        return restored

    def run(
        self, inputs: Arrays, on_target: Callable[[Stage, dict[str, Any]], Mapping[str, Any]] | None = None
    ) -> dict[str, Any]:
        """Runs all stages in ONNX Runtime, but for those of the target if `on_target` is given to run them."""
        if on_target is None:
            return self._on_host(self.path, inputs)
        known = dict(inputs)
        for position, stage in enumerate(self.stages):
            feed = self.prepare(known, position)
            results = on_target(stage, feed) if stage.runs_on == "target" else self._on_host(stage.model, feed)
            known.update({port.name: _conformed(results, port) for port in stage.outputs})
        return self.restore(known)

    @staticmethod
    def _on_host(path: FilePath, inputs: Arrays) -> dict[str, Any]:
        import numpy as np

        with Scratch() as scratch:
            written = scratch.path(".npz")
            report = call("run", [path_word(path), f"--inputs={scratch.arrays(inputs)}", f"--output={written}"])
            with np.load(written) as archive:
                outputs = {port["name"]: archive[port["name"]] for port in report["outputs"]}
        if report["overflowed"]:
            raise RowsOverflowed(outputs)
        return outputs
