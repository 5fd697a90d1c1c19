onnxfit_module(verify USES analysis reference)
