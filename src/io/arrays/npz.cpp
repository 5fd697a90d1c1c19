#include "io/arrays/npz.hpp"

#include <fmt/format.h>
#include <zip.h>

#include <array>
#include <list>

#include "io/arrays/npy.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view suffix = ".npy";
constexpr const char* how_to_save = "save sample inputs with numpy.savez(FILE, NAME=array, ...)";
/// 1980-01-01, zip's first day, so that the same arrays give the same bytes.
constexpr zip_uint16_t fixed_date = 0x21;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Grows with what is really there, whatever size the archive claims.
std::optional<std::string> read_member(zip_t* archive, zip_int64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen_index(archive, index, 0), zip_fclose);
  if (!member) return std::nullopt;
  std::string contents;
  std::array<char, 65536> piece{};
  zip_int64_t got = 0;
  while ((got = zip_fread(member.get(), piece.data(), piece.size())) > 0) contents.append(piece.data(), got);
  return got == 0 ? std::optional(std::move(contents)) : std::nullopt;
}

Archive open_archive(Bytes bytes) {
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  Archive archive(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) zip_source_free(source);
  return archive;
}

bool add_member(zip_t* archive, const std::string& name, const std::string& contents) {
  zip_source_t* source = zip_source_buffer(archive, contents.data(), contents.size(), 0);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, fixed_date, 0) == 0;
}

}  // namespace

NamedTensors load_npz(const Path& path) {
  const auto file = MappedFile::open(path);
  const Archive archive = open_archive(file->bytes());
  if (!archive || file->bytes().empty()) {
    const bool is_npy = decode_npy(as_text(file->bytes())).has_value();
    throw Error(fmt::format("{} is {}", path.string(), is_npy ? "one array without a name" : "not a .npz archive"),
                how_to_save);
  }
  NamedTensors tensors;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* stored_name = zip_get_name(archive.get(), i, 0);
    std::string name = stored_name != nullptr ? stored_name : "";
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    const auto contents = read_member(archive.get(), i);
    const auto tensor = contents ? decode_npy(*contents) : std::unexpected("is damaged");
    if (!tensor) throw Error(fmt::format("{}: the array '{}' {}", path.string(), name, tensor.error()), how_to_save);
    tensors[name] = *tensor;
  }
  return tensors;
}

void save_npz(const NamedTensors& tensors, const Path& path) {
  const TemporaryFolder folder;
  const Path draft = folder / "draft.npz";
  const Error failure(fmt::format("{} could not be written", path.string()), "check for room in the temporary folder");
  Archive archive(zip_open(draft.c_str(), ZIP_CREATE, nullptr), zip_discard);
  std::list<std::string> members;  // read only when the archive is closed
  for (const auto& [name, tensor] : tensors) {
    auto encoded = encode_npy(tensor);
    if (!encoded) throw Error(fmt::format("{}: '{}' {}", path.string(), name, encoded.error()));
    members.push_back(std::move(*encoded));
    if (!archive || !add_member(archive.get(), name + std::string(suffix), members.back())) throw Error(failure);
  }
  if (!archive || zip_close(archive.get()) != 0) throw Error(failure);
  std::ignore = archive.release();

  AtomicFile file(path);
  // libzip writes no file for an archive without members.
  if (tensors.empty()) file.write(std::string("PK\x05\x06") + std::string(18, '\0'));
  if (!tensors.empty()) file.write(MappedFile::open(draft)->bytes());
  file.commit();
}

}  // namespace onnxfit
