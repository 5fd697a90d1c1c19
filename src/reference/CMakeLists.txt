onnxfit_module(reference USES onnx_io LINKS ${CMAKE_DL_LIBS})

# Only the header: the library is opened when it is first needed.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES onnxruntime/core/session onnxruntime REQUIRED)
target_include_directories(reference SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
