import numpy as np
import onnx
import pytest
from conftest import assert_same, run_in_onnxruntime

import onnxfit

DETECTOR = "examples/detector.onnx"


def test_padded_outputs_come_back_in_the_shapes_of_the_original(image):
    assert onnxfit.fix(DETECTOR, "myriad", "fitted.onnx")
    runner, expected = onnxfit.Runner("fitted.onnx"), run_in_onnxruntime(DETECTOR, image)
    assert 1 < len(expected["boxes"]) < 16
    assert_same(runner.run(image), expected)

    padded = run_in_onnxruntime("fitted.onnx", runner.prepare(image))
    assert len(padded["boxes"]) == 16
    assert_same(runner.restore(padded), expected)
    assert_same(runner.restore({name: array.ravel().tolist() for name, array in padded.items()}), expected)


def test_an_empty_selection_stays_empty(image):
    onnxfit.fix(DETECTOR, "myriad", "fitted.onnx")
    outputs = onnxfit.Runner("fitted.onnx").run({"image": np.zeros_like(image["image"])})
    assert (outputs["boxes"].shape, outputs["scores"].shape) == ((0, 4), (0,))


def test_too_many_rows_raise(image):
    onnxfit.fix(DETECTOR, "myriad", "fitted.onnx", max_rows=1)
    with pytest.raises(onnxfit.RowsOverflowed) as raised:
        onnxfit.Runner("fitted.onnx").run(image)
    np.testing.assert_allclose(raised.value.outputs["boxes"], run_in_onnxruntime(DETECTOR, image)["boxes"][:1], 1e-4)


def test_a_split_hands_its_target_stages_to_the_caller(image):
    result = onnxfit.split(DETECTOR, "myriad", "stages", host=["NonZero"])
    assert [stage.runs_on for stage in result.stages] == ["target", "host"]
    handed = []

    def device(stage, feed):
        handed.append(stage.runs_on)
        return run_in_onnxruntime(stage.model, feed)

    runner, expected = onnxfit.Runner("stages"), run_in_onnxruntime(DETECTOR, image)
    assert_same(runner.run(image), expected)
    assert_same(runner.run(image, on_target=device), expected)
    assert handed == ["target"]


def test_a_missing_input_is_named(image):
    with pytest.raises(onnxfit.OnnxfitError, match="'image'"):
        onnxfit.Runner(DETECTOR).prepare({"picture": image["image"]})


def saved(graph):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph), "model.onnx")
    return "model.onnx"


@pytest.mark.parametrize("values", [[1, 256], [0.5, 1], [-1, 0], ["1", "2"]])
def test_a_value_that_the_input_cannot_hold_is_refused(values):
    runner = onnxfit.Runner(saved("g (uint8[2] x) => (float[2] y) { y = Cast<to=1>(x) }"))
    assert runner.prepare({"x": [0.0, 255.0]})["x"].tolist() == [0, 255]
    for use in (runner.prepare, runner.run):
        with pytest.raises(onnxfit.OnnxfitError):
            use({"x": np.array(values)})


def test_frozen_and_bounded_inputs_are_held_to_what_they_were_fitted_for():
    model = saved("g (float[2] x, float gain) => (float[2] y) { y = Mul(x, gain) }")
    assert onnxfit.fix(model, "opset-17", "fitted.onnx", constants={"gain": 0.1}, ranges={"x": (0, 9)})
    runner = onnxfit.Runner("fitted.onnx")
    assert list(runner.prepare({"x": [0, 9], "gain": 0.1})) == ["x"]
    np.testing.assert_allclose(runner.run({"x": [0, 9], "gain": 0.1})["y"], [0, 0.9], 1e-6)
    for inputs in ({"x": [0, 9], "gain": 3}, {"x": [0, 10]}, {"x": [0, 9], "bias": 1}):
        for use in (runner.prepare, runner.run):
            with pytest.raises(onnxfit.OnnxfitError):
                use(inputs)
