import numpy as np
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
