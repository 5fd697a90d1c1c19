onnxfit_module(onnx_io USES ops)
