#include "rewrite/pass_manager.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.hpp"

namespace onnxfit {

bool PassManager::is_banned(std::string_view pass) const { return std::ranges::contains(banned, pass); }

void PassManager::print_time(std::string_view pass, std::chrono::duration<double> time, const Model& model) {
  fmt::println(stderr, "{:8.3f} s  {:24}leaves {} at opset {}", time.count(), pass,
               counted(std::ssize(model.graph->all_nodes()), "node"), model.opset);
}

void PassManager::dump_if_asked(std::string_view pass, const Model& model) const {
  if (!std::ranges::contains(dump_after, pass)) return;
  fmt::println(stderr, "# after {}, at opset {}", pass, model.opset);
  const std::string text = text_of(*model.graph);
  for (const std::string_view line : split_at(text, '\n')) fmt::println(stderr, "{}", printable(line));
}

}  // namespace onnxfit
