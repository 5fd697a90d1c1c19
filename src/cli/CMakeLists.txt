find_package(CLI11 CONFIG REQUIRED)
onnxfit_module(cli USES report LINKS CLI11::CLI11 EXCEPT "/main\\.cpp$")
target_compile_definitions(cli PRIVATE ONNXFIT_VERSION="${PROJECT_VERSION}")

add_executable(onnxfit main.cpp)
target_link_libraries(onnxfit PRIVATE cli)
set_target_properties(onnxfit PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(onnxfit PRIVATE -fPIC)
