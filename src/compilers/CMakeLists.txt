onnxfit_module(compilers USES target verify)
