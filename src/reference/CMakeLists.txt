onnxfit_module(reference USES onnx_io)
