find_package(CLI11 CONFIG REQUIRED)
onnxfit_module(fuzz USES pipeline testing EXCEPT "/main\\.cpp$")

add_executable(fuzz_graphs EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(fuzz_graphs PRIVATE fuzz CLI11::CLI11 GTest::gtest)
set_target_properties(fuzz_graphs PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(fuzz_graphs PRIVATE -fPIC)
