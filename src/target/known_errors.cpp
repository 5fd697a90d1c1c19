#include "target/known_errors.hpp"

#include <map>

#include "target/entry.hpp"
#include "target/folders.hpp"
#include "target/operator_set.hpp"

namespace onnxfit {
namespace {

using Meanings = std::map<std::string, KnownError>;

Entry parse_errors(const Path& file) {
  Entry entry = Entry::parse(read_file(file), file.string());
  entry.allow_only({"meaning", "error"});
  return entry;
}

/// `error` with what the table says laid over it.
KnownError overlaid(KnownError error, const Entry& table) {
  table.allow_only({"says", "means", "cause", "next", "op", "code"});
  error.says = table.texts_of("says");
  error.cause = table.text_of("cause", error.cause);
  error.next_step = table.text_of("next", error.next_step);
  if (const Entry* ops = table.find("op")) error.ops = parse_operators(*ops);
  if (const Entry* codes = table.find("code")) error.codes = codes->texts();
  if (error.cause.empty()) table.fail("this entry does not say what the error means", "give it a 'cause' or 'means'");
  return error;
}

KnownError read_error(const Entry& table, const Meanings& meanings) {
  const Entry* means = table.find("means");
  if (means != nullptr && !meanings.contains(means->text())) {
    std::vector<std::string> known;
    for (const auto& row : meanings) known.push_back(row.first);
    means->fail_unknown("meaning", means->text(), known);
  }
  KnownError error = overlaid(means != nullptr ? meanings.at(means->text()) : KnownError(), table);
  if (error.says.empty()) table.fail("this entry has no text to look for", "give it 'says'");
  return error;
}

}  // namespace

std::vector<KnownError> known_errors(const Target& target) {
  std::vector<Entry> files;
  for (const Path& file : files_named(errors_file, target.folders)) files.push_back(parse_errors(file));
  files.push_back(parse_errors(common_folder() / errors_file));

  Meanings meanings;
  for (const Entry& file : files) {
    if (file.find("meaning") == nullptr) continue;
    for (const Entry& table : file.find("meaning")->fields()) meanings.emplace(table.key, overlaid({}, table));
  }
  std::vector<KnownError> errors;
  for (const Entry& file : files) {
    if (file.find("error") == nullptr) continue;
    for (const Entry& table : file.find("error")->elements()) errors.push_back(read_error(table, meanings));
  }
  return errors;
}

}  // namespace onnxfit
