// What tests share. Models are ONNX text; one that does not start with '<' is given opset 21:
//
//   g (float[2,3] x) => (float[3,2] y) { y = Transpose(x) }
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "ir/model.hpp"
#include "rewrite/rule.hpp"
#include "runtime/session.hpp"
#include "support/rng.hpp"

namespace onnxfit::test {

using ::testing::AssertionResult;

/// With the header that the text may have left out.
std::string full_text(std::string_view text);
/// Parsed and inferred.
Model model_of(std::string_view text);
/// Saves the text as it is, without onnxfit's reader and writer.
void write_model(std::string_view text, const Path& path);

/// How many nodes, in subgraphs too, are this operator.
int count_ops(const Model& model, std::string_view full_name);
/// The operators of the main graph in order, with spaces between.
std::string ops_of(const Model& model);

/// `model` computes what the text does, in ONNX Runtime: on `samples` if given, else on generated inputs.
/// It fails if the two could not be compared.
AssertionResult computes_the_same(std::string_view text, const Model& model,
                                  const std::vector<NamedTensors>& samples = {});

/// The rule fires on at least one node, and the result computes the same. Where the result has no spelling in the
/// text's opset, the newest opset that ONNX Runtime reads is used.
AssertionResult holds(const Rule& rule, std::string_view text, const std::vector<NamedTensors>& samples = {},
                      const RewriteOptions& rewrite_options = {});
/// The rule declines every node that it is tried on, and the reason has `reason` in it.
AssertionResult declines(const Rule& rule, std::string_view text, std::string_view reason,
                         const RewriteOptions& rewrite_options = {});

/// Runs `property` with seeds 0 to cases - 1, naming the seed on failure.
void for_seeds(int cases, const std::function<void(Rng&)>& property);

/// For ONNX text: "2,3".
std::string listed(const Dims& values);
std::string listed(const std::vector<double>& values);

}  // namespace onnxfit::test
