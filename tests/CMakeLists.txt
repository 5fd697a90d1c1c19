# What spans modules. A module's own tests lie beside its code.
onnxfit_module(helpers USES rewrite verify LINKS GTest::gtest)
target_include_directories(helpers PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

onnxfit_module(graphs USES driver helpers EXCEPT "/main\\.cpp$")
find_package(CLI11 CONFIG REQUIRED)
add_executable(fuzz_graphs EXCLUDE_FROM_ALL graphs/main.cpp)
target_link_libraries(fuzz_graphs PRIVATE graphs CLI11::CLI11 GTest::gtest)
set_target_properties(fuzz_graphs PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(fuzz_graphs PRIVATE -fPIC)

if(ONNXFIT_SANITIZE)
  add_subdirectory(readers)
else()
  find_package(mimalloc CONFIG REQUIRED)
  target_sources(fuzz_graphs PRIVATE ../src/cli/allocator.cpp)
  target_link_libraries(fuzz_graphs PRIVATE mimalloc)
endif()
