#include "driver/diagnose/probe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>

#include "driver/diagnose/lesson.hpp"
#include "driver/diagnose/witness.hpp"
#include "runtime/compilers/recipes.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "verify/confirm.hpp"

namespace onnxfit {
namespace {

using nlohmann::json;

constexpr int journal_format = 1;
constexpr size_t line_width = 120;

size_t key_of(const ProbeModel& probe) { return std::hash<std::string>()(probe.bytes); }

/// One line for each answer. The last may have been cut short.
std::map<size_t, Confirmation> read_journal(const Path& path) {
  std::map<size_t, Confirmation> answers;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    try {
      const json entry = json::parse(line);
      if (entry.at("format") != journal_format || entry.at("verdict") > Confirmation::Verdict::stalled) continue;
      answers[entry.at("model")] = {
          .verdict = entry.at("verdict"), .message = entry.at("message"), .input_sets = entry.at("input_sets")};
    } catch (const json::exception&) {
      continue;
    }
  }
  return answers;
}

std::string journal_line(const ProbeModel& probe, const Confirmation& answer) {
  const json entry{{"format", journal_format},
                   {"model", key_of(probe)},
                   {"verdict", answer.verdict},
                   {"message", answer.message},
                   {"input_sets", answer.input_sets}};
  return entry.dump(-1, ' ', true, json::error_handler_t::replace);
}

std::string wrapped_list(const std::vector<std::string>& words) {
  std::string text = "[\n ";
  for (const std::string& word : words) {
    if (text.size() - text.rfind('\n') + word.size() + 4 > line_width) text += "\n ";
    text += fmt::format(" {},", toml_string(word));
  }
  return text + "\n]";
}

/// The new file may be saved anywhere, so a user's own recipe is named with its folder.
std::string compiler_line(const Target& basis) {
  const std::optional<Recipe> recipe = recipe_of(basis);
  if (!recipe) return "";
  const std::string name = recipe->is_builtin() ? recipe->name : (recipe->folder / recipe->name).string();
  return fmt::format("compiler = {}\n", toml_string(name));
}

/// The constraints on an operator that the compiler takes in some forms.
std::string constraints_on(const std::string& op, const std::vector<const ProbeAnswer*>& answers) {
  std::deque<Model> passing;
  for (const ProbeAnswer* each : answers) {
    if (each->answer.accepted()) passing.push_back(inferred(*each->probe));
  }
  std::vector<Form> forbidden;
  std::string text;
  for (const ProbeAnswer* each : answers) {
    const Model model = inferred(*each->probe);
    const auto covers = [&](const Form& form) { return !form.nodes_in(model).empty(); };
    if (each->answer.accepted() || std::ranges::any_of(forbidden, covers)) continue;
    Observations seen{{&model.graph->nodes().front()}, model.opset, {&model}};
    for (const Model& other : passing) seen.near_misses.push_back(&other);
    const Form& form = forbidden.emplace_back(widest_form(seen));
    const Lesson lesson{.id = fmt::format("{}-{}", lowercase(op), forbidden.size()),
                        .answer = each->answer,
                        .says = Symptom(each->answer, *model.graph).fragment_of(each->answer.message),
                        .graph = witness_text(model),
                        .is_witnessed = true};
    text += "\n" + lesson.text(form);
  }
  return text;
}

}  // namespace

std::vector<ProbeAnswer> ask_about(const std::vector<ProbeModel>& probes, Compiler& compiler, const Path& journal) {
  const std::map<size_t, Confirmation> earlier = read_journal(journal);
  // Without a journal a run can still end; it only cannot be resumed.
  std::error_code unwritable;
  create_directories(journal.parent_path(), unwritable);
  std::ofstream notes(journal, std::ios::app);

  const TemporaryFolder folder;
  Progress progress("probing " + compiler.name(), probes.size());
  std::vector<ProbeAnswer> answers;
  for (const ProbeModel& probe : probes) {
    if (const auto found = earlier.find(key_of(probe)); found != earlier.end()) {
      answers.push_back({&probe, found->second, true});
    } else {
      write_file(folder / "probe.onnx", probe.bytes);
      answers.push_back(
          {&probe, confirm(compiler, folder / "probe.onnx", {.is_searching = !probe.constraint.empty()})});
      answers.back().answer.log.clear();
      notes << '\n' << journal_line(probe, answers.back().answer) << std::flush;
    }
    progress.advance();
  }
  remove(journal, unwritable);
  return answers;
}

std::string draft_target(const std::vector<ProbeAnswer>& answers, const Target& basis) {
  std::map<std::string, std::vector<const ProbeAnswer*>> by_operator;
  bool open_shapes = basis.open_shapes;
  const std::string open_label = open_shape_probe(basis).label;
  for (const ProbeAnswer& each : answers) {
    if (!each.probe->op.empty()) by_operator[each.probe->op].push_back(&each);
    if (each.probe->label == open_label) open_shapes = each.answer.accepted();
  }
  std::vector<std::string> takes;
  std::string constraints;
  for (const auto& [op, tried] : by_operator) {
    if (std::ranges::none_of(tried, [](const ProbeAnswer* each) { return each->answer.accepted(); })) continue;
    takes.push_back(op);
    constraints += constraints_on(op, tried);
  }
  return fmt::format(
      "# Written by `onnxfit probe`, from one-node models. Each condition is the simplest that tells a model that "
      "failed from\n"
      "# those that passed, so it may be wider or narrower than the compiler's own.\n"
      "format = 2\n{}evidence = \"measured\"\n\n"
      "[model]\nopset = {{ min = {}, max = {}, preferred = {} }}\nstatic_shapes = {}\nfp16 = {}\n\n"
      "[operators]\ntakes = {}\n{}",
      compiler_line(basis), basis.lowest_opset, basis.highest_opset, basis.preferred_opset, !open_shapes,
      basis.half_floats, wrapped_list(takes), constraints);
}

}  // namespace onnxfit
