onnxfit_module(target USES ops)
