#include "target/operator_set.hpp"

#include "ir/graph.hpp"
#include "ops/schema.hpp"

namespace onnxfit {

std::vector<std::string> parse_operators(const Entry& entry) {
  // The way to name an operator that sits in ONNX's domain without being ONNX's, as ImageScaler does.
  constexpr std::string_view own_domain = "ai.onnx.";
  std::vector<std::string> names;
  for (const Entry& element : entry.elements()) {
    const std::string& name = element.text();
    const bool has_domain = name.contains('.') && !name.starts_with('.') && !name.ends_with('.');
    if (name == "*") {
      for (std::string& known : operator_names()) names.push_back(std::move(known));
    } else if (name.starts_with(own_domain) && name.rfind('.') == own_domain.size() - 1) {
      names.push_back(name.substr(own_domain.size()));
    } else if (has_domain || !versions_of(name).empty()) {
      names.push_back(name);
    } else {
      element.fail_unknown("operator", name, operator_names());
    }
  }
  return names;
}

void OperatorSet::add(const Entry& entry) {
  for (std::string& name : parse_operators(entry)) names_.insert(std::move(name));
}

void OperatorSet::remove(const Entry& entry) {
  for (const std::string& name : parse_operators(entry)) names_.erase(name);
}

bool OperatorSet::has(std::string_view full_name) const {
  const size_t dot = full_name.rfind('.');
  if (dot == std::string_view::npos) return names_.contains(full_name);
  const std::string domain(full_name.substr(0, dot));
  if (domain == internal_domain) return false;
  return names_.contains(full_name) || names_.contains(domain + ".*") || names_.contains("*.*");
}

}  // namespace onnxfit
