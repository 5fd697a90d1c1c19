# Writes OUTPUT, a source file that defines FUNCTION, declared in HEADER, with the text of each of FILES.
set(rows "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND rows "    {\"${name}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"

using namespace std::string_view_literals;

std::span<const onnxfit::EmbeddedFile> onnxfit::${FUNCTION}() {
  static constexpr EmbeddedFile files[] = {
${rows}  };
  return files;
}
")
