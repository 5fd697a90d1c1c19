#include "driver/commands/compiled_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "io/onnx/onnx_io.hpp"
#include "runtime/compilers/recipes.hpp"

namespace onnxfit {
namespace {

size_t hash_of(const Path& file) {
  return is_regular_file(file) ? std::hash<std::string_view>()(as_text(MappedFile::open(file)->bytes())) : 0;
}

size_t hash_with_data(const Path& model) { return hash_of(model) ^ hash_of(data_path(model)); }

}  // namespace

Path compiled_path(const Path& model, std::string_view extension) { return Path(model).replace_extension(extension); }

Path receipt_path(const Path& model) {
  return Path(model).replace_filename(fmt::format(".{}.receipt", model.filename().string()));
}

void write_receipt(const Path& model, std::string_view extension) {
  write_file(receipt_path(model),
             fmt::format("{} {} {}\n", extension, hash_of(compiled_path(model, extension)), hash_with_data(model)));
}

bool Receipt::is_for(const Path& model) const { return hash_with_data(model) == model_hash; }

std::optional<Receipt> receipt_of(const Path& model) {
  if (std::error_code absent; !is_regular_file(receipt_path(model), absent)) return std::nullopt;
  std::istringstream fields(read_file(receipt_path(model)));
  std::string extension;
  size_t compiled_hash = 0, model_hash = 0;
  if (!(fields >> extension >> compiled_hash >> model_hash) || !suits_compiled_file(extension)) return std::nullopt;
  const Path compiled = compiled_path(model, extension);
  return compiled != model && hash_of(compiled) == compiled_hash ? std::optional(Receipt{compiled, model_hash})
                                                                 : std::nullopt;
}

std::vector<Path> compiled_files_beside(const Path& model) {
  std::vector<Path> files;
  for (const std::string& extension : compiled_extensions()) {
    const Path file = compiled_path(model, extension);
    if (std::error_code absent; file != model && is_regular_file(file, absent)) files.push_back(file);
  }
  // The compiler of a user's own target may write any extension.
  const auto receipt = receipt_of(model);
  if (receipt && exists(receipt->compiled) && !std::ranges::contains(files, receipt->compiled)) {
    files.push_back(receipt->compiled);
  }
  return files;
}

}  // namespace onnxfit
