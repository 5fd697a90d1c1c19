find_library(ZIP_LIBRARY zip REQUIRED) # Debian ships no CMake package for it
find_package(PNG REQUIRED)
find_package(libjpeg-turbo CONFIG REQUIRED)
onnxfit_module(io USES ops LINKS ${ZIP_LIBRARY} PNG::PNG libjpeg-turbo::turbojpeg EXCEPT "/plugin/")

# libonnx and protobuf take longer to load than most models do, so they sit behind a plugin that is opened on demand.
add_library(onnxfit_onnx MODULE onnx/plugin/plugin.cpp)
target_link_libraries(onnxfit_onnx PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
set_target_properties(onnxfit_onnx PROPERTIES CXX_VISIBILITY_PRESET hidden)
add_dependencies(io onnxfit_onnx)
target_compile_definitions(io PRIVATE ONNXFIT_PLUGIN="$<TARGET_FILE_NAME:onnxfit_onnx>")
