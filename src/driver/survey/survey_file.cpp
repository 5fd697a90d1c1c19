#include "driver/survey/survey_file.hpp"

#include <fmt/format.h>

#include "driver/diagnose/forms.hpp"
#include "support/error.hpp"
#include "support/replacement.hpp"
#include "target/entry.hpp"
#include "target/lookup.hpp"

namespace onnxfit {

SurveyFile::SurveyFile(Path path, const std::string& base) : path_(std::move(path)) {
  const std::string extends = reference_to_target(base, folder_of(path_));
  if (!exists(path_)) {
    text_ = fmt::format(
        "# Written by `onnxfit survey`. Each failure is measured. Its extent is a guess from a few more compiles.\n"
        "format = 2\nextends = {}\nsurveyed = {{}}\n",
        toml_string(extends));
    return;
  }
  text_ = read_file(path_);
  const Entry file = Entry::parse(text_, path_.string());
  const Entry* state = file.find("surveyed");
  if (state == nullptr || !text_.contains("\nsurveyed = {") || file.text_of("extends") != extends) {
    throw Error(fmt::format("{} is there already, and is no survey of {}", path_.string(), base),
                "choose another name for the output, or remove that file if nothing needs it");
  }
  if (const Entry* count = state->find("graphs")) graphs = count->integer();
  if (const Entry* count = state->find("since_last_cause")) since_last_cause = count->integer();
}

Target SurveyFile::target() const { return parse_target(text_, path_.string()); }

void SurveyFile::set_costs(const std::string& table) {
  if (const size_t begin = text_.find("\n[cost]"); begin != std::string::npos)
    text_.erase(begin, text_.find("\n[[refuses]]", begin) - begin);
  append(table);
}

void SurveyFile::save() {
  const size_t begin = text_.find("\nsurveyed = {") + 1;
  text_.replace(begin, text_.find('}', begin) + 1 - begin,
                fmt::format("surveyed = {{ graphs = {}, since_last_cause = {} }}", graphs, since_last_cause));
  write_file(path_, text_);
}

std::string reference_to_target(const std::string& typed, const Path& folder) {
  if (!names_target_file(typed)) return find_target(typed).name;
  const std::string path = std::filesystem::proximate(typed, folder).string();
  return names_target_file(path) ? path : "./" + path;
}

}  // namespace onnxfit
