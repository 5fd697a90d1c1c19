find_package(CLI11 CONFIG REQUIRED)
find_package(inja CONFIG REQUIRED)
onnxfit_module(cli USES driver LINKS CLI11::CLI11 nlohmann_json::nlohmann_json pantor::inja
               EXCEPT "/(main|allocator)\\.cpp$")
file(GLOB templates CONFIGURE_DEPENDS report/templates/*)
onnxfit_embed(cli cli/report report_templates ${templates})
target_compile_definitions(cli PRIVATE ONNXFIT_VERSION="${PROJECT_VERSION}")

add_executable(onnxfit main.cpp)
target_link_libraries(onnxfit PRIVATE cli)
set_target_properties(onnxfit PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(onnxfit PRIVATE -fPIC)

# A graph is millions of small objects. The system's allocator scatters them, which doubles the time of large models.
if(NOT ONNXFIT_SANITIZE)
  find_library(MIMALLOC_LIBRARY mimalloc REQUIRED)
  find_path(MIMALLOC_INCLUDE_DIR mimalloc.h PATH_SUFFIXES mimalloc REQUIRED)
  target_sources(onnxfit PRIVATE allocator.cpp)
  target_include_directories(onnxfit SYSTEM PRIVATE ${MIMALLOC_INCLUDE_DIR})
  target_link_libraries(onnxfit PRIVATE ${MIMALLOC_LIBRARY})
endif()
