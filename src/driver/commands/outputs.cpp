#include "driver/commands/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/commands/compiled_file.hpp"
#include "io/onnx/onnx_io.hpp"
#include "runtime/chain.hpp"
#include "support/error.hpp"
#include "support/replacement.hpp"

namespace onnxfit {
namespace {

namespace fs = std::filesystem;
using Reading = Reservation::Reading;

/// What a rename to this path replaces: if it is a link, the link.
Path entry_of(const Path& path) { return weakly_canonical(absolute(folder_of(path))) / path.filename(); }

/// Whether writing to `output` takes the place of the file that `input` opens.
bool replaces(const Path& output, const Path& input) {
  std::error_code absent;
  return entry_of(output) == entry_of(input) || entry_of(output) == canonical(input, absent);
}

bool keeps_weights_in(const Path& model, const Path& data) {
  if (std::error_code absent; !is_regular_file(model, absent)) return false;
  try {
    return std::ranges::any_of(load_model(model).traits.external_files,
                               [&](const Path& file) { return is_same_file(file, data); });
  } catch (const Error&) {
    return false;
  }
}

/// A copy of a model goes on reading the first one's data file, and so does a model that was renamed.
bool owns_data_file(const Path& model) {
  const Path data = data_path(model);
  if (std::error_code absent; !exists(data, absent) || !keeps_weights_in(model, data)) return false;
  return std::ranges::none_of(fs::directory_iterator(folder_of(model)), [&](const Path& other) {
    return other.filename().string().contains(".onnx") && !replaces(model, other) && keeps_weights_in(other, data);
  });
}

/// The names of the files that go when `model` does. If `successor` has the same bytes, the compiled file stays.
std::set<Path> belongings_of(const Path& model, const Path& successor) {
  std::set<Path> names = {model.filename()};
  if (owns_data_file(model)) names.insert(data_path(model).filename());
  const Receipt receipt = receipt_of(model);
  if (!exists(receipt_path(successor)) && receipt.is_for(successor)) return names;
  for (const Path& file : receipt.compiled) names.insert(file.filename());
  if (exists(receipt_path(model))) names.insert(receipt_path(model).filename());
  return names;
}

/// What becomes of the compiled files beside a model that is about to be written.
std::vector<std::string> notes_on_compiled_files(const Path& model, const Path& successor, const std::set<Path>& gone) {
  if (!exists(model)) return {};
  std::vector<std::string> notes;
  const Receipt receipt = receipt_of(model);
  for (const Path& file : compiled_files_beside(model)) {
    if (exists(successor.parent_path() / file.filename())) continue;
    if (gone.contains(file.filename())) {
      notes.push_back(fmt::format("removed {}, which was compiled from the model that was there", file.string()));
    } else if (!std::ranges::contains(receipt.compiled, file)) {
      notes.push_back(fmt::format("{} is older than {}, and onnxfit did not write it; compile it again", file.string(),
                                  model.filename().string()));
    }
  }
  return notes;
}

/// Those of a stage of a split, with the weights that it shares with other variants.
std::set<Path> belongings_of_stage(const Path& stage, const Path& successor) {
  std::set<Path> names = belongings_of(stage, successor);
  const Path weights = folder_of(stage) / shared_weights_name;
  if (exists(weights) && keeps_weights_in(stage, weights)) names.insert(shared_weights_name);
  return names;
}

void copy_bytes(const Path& from, const Path& to) { write_file(to, as_text(MappedFile::open(from)->bytes())); }

void copy_compiled_files(const Path& stem, const Path& model, const std::vector<std::string>& extensions) {
  for (const std::string& extension : extensions) copy_bytes(Path(stem) += extension, compiled_path(model, extension));
  write_receipt(model, extensions);
}

Path nearest_existing_folder(const Path& output) {
  Path folder = absolute(output);
  while (!exists(folder)) folder = folder.parent_path();
  if (!is_directory(folder)) throw Error(folder.string() + " is a file", "a split needs a folder; name another");
  return folder;
}

/// The stages that an earlier split wrote. A model that the user has added to its manifest is not among them.
std::vector<Path> stages_in(const Path& folder) {
  const Path path = folder / manifest_name;
  if (!exists(path)) return {};
  std::vector<Path> stages;
  try {
    const auto manifest = nlohmann::json::parse(read_file(path));
    std::ignore = manifest.at("format");
    const bool has_variants = manifest.contains("variants");
    for (const auto& variant : has_variants ? manifest["variants"] : nlohmann::json::array({manifest})) {
      for (const auto& stage : variant.at("stages")) {
        const std::string name = stage.at("model");
        const std::string ending = name.substr(std::min(name.find_first_not_of("0123456789"), name.size()));
        if (ending == "_target.onnx" || ending == "_host.onnx") stages.push_back(folder / name);
      }
    }
  } catch (const nlohmann::json::exception&) {
    throw Error(fmt::format("{} is in the way, and is no manifest of a split", path.string()),
                "choose another folder, or remove that file if nothing needs it");
  }
  return stages;
}

}  // namespace

ModelOutput::ModelOutput(Path path, const Path& source) : path_(std::move(path)) {
  if (is_stream()) return;
  const AtomicFile trial(path_);  // so that a path that cannot be written is known before the work
  const bool is_source = !source.empty() && is_same_file(path_, source);
  const Receipt receipt = receipt_of(path_);
  reservations_.emplace_back(path_, "the new model", is_source ? Reading::allowed : Reading::refused);
  reservations_.emplace_back(data_path(path_), "the new model's weights",
                             is_source && replaces(path_, source) ? Reading::allowed : Reading::refused);
  for (const Path& file : receipt.compiled) reservations_.emplace_back(file, "the compiled file");
}

bool ModelOutput::is_stream() const {
  std::error_code absent;
  return is_other(path_, absent);
}

void ModelOutput::expect_compiled_files(std::vector<std::string> extensions) {
  if (is_stream()) return;
  compiled_extensions_ = std::move(extensions);
  for (const std::string& extension : compiled_extensions_) {
    const Path compiled = compiled_path(path_, extension);
    const auto is_reserved = [&](const Reservation& each) { return each.path() == compiled && compiled != path_; };
    if (std::ranges::any_of(reservations_, is_reserved)) continue;
    reservations_.emplace_back(compiled, "the compiled file");
    if (exists(compiled)) {
      throw Error(fmt::format("the compiled file would replace {}, which onnxfit did not write", compiled.string()),
                  "choose another name for the output, or remove that file if nothing needs it");
    }
  }
}

ModelOutput::Written ModelOutput::write(const std::function<void(const Path&)>& save, const Path& compiled) {
  const Path folder = folder_of(path_);
  const TemporaryFolder draft(is_stream() ? Path() : folder);
  const Path model = draft / path_.filename();
  save(model);
  if (is_stream()) {
    if (is_fifo(path_) && exists(data_path(model)))
      throw Error(fmt::format("{} is a pipe, and the model has a data file", path_.string()), "write it to a file");
    copy_bytes(model, path_);
    return {};
  }

  Written written;
  if (!compiled.empty() && !compiled_extensions_.empty()) {
    copy_compiled_files(compiled, model, compiled_extensions_);
    written.compiled = compiled_path(path_, compiled_extensions_.front());
  }
  reservations_.clear();  // all inputs have been read, and now the old files must be
  const FolderLock lock(folder, FolderLock::Access::write);
  const std::set<Path> superseded = belongings_of(path_, model);
  written.notes = notes_on_compiled_files(path_, model, superseded);
  replace_files(folder, draft.path(), path_.filename(), superseded);
  return written;
}

SplitOutput::SplitOutput(Path folder) : folder_(std::move(folder)), draft_(nearest_existing_folder(folder_)) {
  const FolderLock lock(folder_, FolderLock::Access::read);
  std::set<Path> names = {manifest_name};
  for (const Path& stage : stages_in(folder_)) names.merge(belongings_of_stage(stage, draft_ / stage.filename()));
  reservations_.emplace_back(folder_, "the split");
  for (const Path& name : names) reservations_.emplace_back(folder_ / name, "the split");
}

Path SplitOutput::add_compiled_files(const std::string& stage, const Path& stem,
                                     const std::vector<std::string>& extensions) {
  copy_compiled_files(stem, draft_ / stage, extensions);
  return compiled_path(folder_ / stage, extensions.front());
}

std::vector<std::string> SplitOutput::commit() {
  reservations_.clear();
  // Only now are the new stages' names known, which another output of the command may have too.
  for (const Path& file : fs::directory_iterator(draft())) Reservation(folder_ / file.filename(), "the split");
  create_directories(folder_);
  const FolderLock lock(folder_, FolderLock::Access::write);
  std::set<Path> superseded;
  std::vector<std::string> notes;
  for (const Path& stage : stages_in(folder_)) {
    const Path successor = draft_ / stage.filename();
    superseded.merge(belongings_of_stage(stage, successor));
    notes.append_range(notes_on_compiled_files(stage, successor, superseded));
  }
  replace_files(folder_, draft(), manifest_name, superseded);
  return notes;
}

}  // namespace onnxfit
