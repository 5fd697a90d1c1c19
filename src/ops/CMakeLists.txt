onnxfit_module(ops USES ir)
