#include "rules/catalogue.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace onnxfit {

// One file a family. They are declared here alone, so that a new family rebuilds no other.

const Rules& operator_rules() {
  static const Rules all = [] {
    Rules rules;
    for (Rules (*family)() : std::initializer_list<Rules (*)()>{
             // clang-format off
             // clang-format on
         }) {
      std::ranges::move(family(), std::back_inserter(rules));
    }
    return rules;
  }();
  return all;
}

const Rule& rule_named(std::string_view name) {
  const auto found = std::ranges::find(operator_rules(), name, &Rule::name);
  if (found == operator_rules().end()) bug("no rule is called " + std::string(name));
  return *found;
}

}  // namespace onnxfit
