onnxfit_module(ops USES ir EXCEPT "schema_generator")

add_executable(schema_generator schema_generator.cpp)
target_link_libraries(schema_generator PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf fmt::fmt)
add_custom_command(OUTPUT schema_table.cpp COMMAND schema_generator schema_table.cpp DEPENDS schema_generator)
target_sources(ops PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/schema_table.cpp)
