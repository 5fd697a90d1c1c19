# Writes OUTPUT, a source file that defines embedded_files() with the text of each of FILES.
set(rows "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND rows "    {\"${name}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"target/embedded.hpp\"

using namespace std::string_view_literals;

std::span<const onnxfit::EmbeddedFile> onnxfit::embedded_files() {
  static constexpr EmbeddedFile files[] = {
${rows}  };
  return files;
}
")
