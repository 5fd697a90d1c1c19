// Tries every rule of a family on generated models.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "helpers/testing.hpp"
#include "rules/catalogue.hpp"

namespace onnxfit::test {

/// Each rule that applies to a model must keep what it computes, and each must have applied by the end of the test.
class Family {
 public:
  explicit Family(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) fired_[name] = 0;
  }
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  ~Family() {
    for (const auto& [name, count] : fired_)
      EXPECT_TRUE(count > 0 || ::testing::Test::HasFailure()) << name << " never applied";
  }

  /// At least one rule must apply.
  void holds_on(const std::string& text, const RewriteOptions& rewrite_options = {}) {
    const Model model = model_of(text);
    std::string reasons;
    bool any = false;
    for (auto& [name, count] : fired_) {
      const Rule& rule = rule_named(name);
      const auto applies = [&](Node* node) {
        if (!std::ranges::contains(rule.ops, node->full_name())) return false;
        const auto patch = try_rule(rule, *node, rewrite_options);
        if (!patch) reasons += fmt::format("\n{}: {}", name, patch.error().reason);
        return patch.has_value();
      };
      if (!std::ranges::any_of(model.graph->all_nodes(), applies)) continue;
      any = true;
      ++count;
      EXPECT_TRUE(holds(rule, text, {}, rewrite_options)) << name;
    }
    EXPECT_TRUE(any) << "no rule applies to " << text << reasons;
    // The builder declines a patch whose shapes do not add up, which would hide a faulty rule.
    EXPECT_FALSE(reasons.contains("in place of")) << text << reasons;
  }

 private:
  std::map<std::string_view, int> fired_;
};

/// An initializer with random elements: "float[2] w = {0.3,-1.2}".
inline std::string stored(Rng& rng, std::string_view name, const Dims& dims, double low = -1, double high = 1) {
  return fmt::format("float[{}] {} = {{{}}}", listed(dims), name, listed(rng.reals(element_count(dims), low, high)));
}

inline std::string stored_ints(std::string_view type, std::string_view name, const Dims& dims, const Dims& values) {
  return fmt::format("{}[{}] {} = {{{}}}", type, listed(dims), name, listed(values));
}

inline std::string in_opset(int opset, std::string_view graph) {
  return fmt::format(R"(<ir_version: 10, opset_import: ["" : {}, "com.microsoft" : 1]> {})", opset, graph);
}

inline Dims operator+(Dims a, const Dims& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

}  // namespace onnxfit::test
