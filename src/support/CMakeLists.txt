find_package(reproc CONFIG REQUIRED)
onnxfit_module(support LINKS reproc ${CMAKE_DL_LIBS})
