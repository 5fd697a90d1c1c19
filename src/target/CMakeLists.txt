find_package(tomlplusplus CONFIG REQUIRED)
onnxfit_module(target USES ops LINKS tomlplusplus::tomlplusplus)

file(GLOB data_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/targets/*.toml)
list(APPEND data_files ${CMAKE_CURRENT_SOURCE_DIR}/runtime_kernels.txt)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${data_files}" -DOUTPUT=embedded.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${data_files} embed.cmake
  VERBATIM)
target_sources(target PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
