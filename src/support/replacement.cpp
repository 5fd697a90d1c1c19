#include "support/replacement.hpp"

#include <fmt/format.h>

#include <ranges>
#include <vector>

#include "support/error.hpp"
#include "support/interrupts.hpp"

namespace onnxfit {
namespace {

namespace fs = std::filesystem;

bool have_same_bytes(const Path& a, const Path& b) {
  return as_text(MappedFile::open(a)->bytes()) == as_text(MappedFile::open(b)->bytes());
}

bool is_present(const Path& path) { return exists(symlink_status(path)); }

struct Move {
  Path from, to;
};

/// Takes back what it has done if one fails.
void rename_all(const std::vector<Move>& moves) {
  for (size_t done = 0; done < moves.size(); ++done) {
    try {
      fs::rename(moves[done].from, moves[done].to);
    } catch (const fs::filesystem_error&) {
      for (const Move& move : moves | std::views::take(done) | std::views::reverse) fs::rename(move.to, move.from);
      throw;
    }
  }
}

}  // namespace

Path folder_of(const Path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

void replace_files(const Path& folder, const Path& draft, const Path& head, const std::set<Path>& superseded) {
  std::set<Path> names = superseded;
  for (const Path& file : fs::directory_iterator(draft)) names.insert(file.filename());
  for (const Path& name : names) {
    const Path old = folder / name, fresh = draft / name;
    if (!is_present(old)) continue;
    const bool is_ours = name == head || superseded.contains(name);
    if (is_directory(old) || !(is_ours || (is_regular_file(old) && have_same_bytes(old, fresh)))) {
      throw Error(fmt::format("{} is in the way, and is not {}'s alone to replace", old.string(), head.string()),
                  "choose another name for the output, or remove that file if nothing else needs it");
    }
    std::error_code unsupported;
    if (exists(old) && exists(fresh)) permissions(fresh, status(old).permissions() & fs::perms::all, unsupported);
  }
  names.erase(head);

  const TemporaryFolder attic(folder);
  const auto lock = hold_off_interrupts();
  std::vector<Move> moves;
  if (!names.empty() && is_present(folder / head)) moves.push_back({folder / head, attic / head});
  for (const Path& name : names) {
    if (is_present(folder / name)) moves.push_back({folder / name, attic / name});
    if (exists(draft / name)) moves.push_back({draft / name, folder / name});
  }
  moves.push_back({draft / head, folder / head});
  rename_all(moves);
}

}  // namespace onnxfit
