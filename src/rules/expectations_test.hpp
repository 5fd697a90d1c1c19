// For tests of operators that have several rules.
#pragma once

#include <fmt/format.h>

#include <cmath>

#include "helpers/testing.hpp"
#include "rules/catalogue.hpp"
#include "support/text.hpp"

namespace onnxfit::test {

inline const RewriteOptions on_half_floats{.half_floats = true};

/// Each of the rules, named with spaces between, fires on the model and keeps its results.
inline void expect_rules(std::string_view names, const std::string& text, const std::vector<NamedTensors>& samples = {},
                         const RewriteOptions& rewrite_options = {}) {
  for (const std::string_view name : split_at(names, ' ')) {
    EXPECT_TRUE(holds(rule_named(name), text, samples, rewrite_options)) << name;
  }
}

inline Tensor floats(const std::vector<double>& values) {
  return Tensor::from_doubles(Type::f32, {std::ssize(values)}, values);
}

inline Tensor int32s(const Dims& values) { return Tensor::from_ints(Type::i32, {std::ssize(values)}, values); }

/// The values, and those at the edges of a float.
inline std::vector<double> with_edges(std::vector<double> values) {
  using Limits = std::numeric_limits<float>;
  values.insert(values.end(), {-infinity, Limits::lowest(), -Limits::min(), 0, Limits::min(), Limits::max(), infinity,
                               Limits::quiet_NaN()});
  return values;
}

/// Floats that all differ, so that a misplaced one shows.
inline Tensor distinct(const Dims& dims, int64_t first = 1) {
  return Tensor::from_ints(Type::f32, dims, sequence(first, first + element_count(dims)));
}

}  // namespace onnxfit::test
