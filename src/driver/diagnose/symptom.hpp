// A compiler's message, with the model's names told from the compiler's own words.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.hpp"
#include "onnxfit/confirmation.hpp"

namespace onnxfit {

/// The words and names in a text, without quotes and punctuation.
std::vector<std::string_view> tokens_of(std::string_view text);

/// The nodes that a text mentions, by their own name or that of a result, in the order of the text.
std::vector<const Node*> nodes_named_in(std::string_view text, const Graph& graph);

/// How a compiler failed, whatever the nodes were called.
class Symptom {
 public:
  Symptom(const Confirmation& failure, const Graph& graph);

  /// Whether a piece of the model fails in this way. Its message may list fewer culprits, but no new one.
  bool shown_by(const Confirmation& answer) const;
  /// The stretch of a message with the most words and no name, for a constraint's `says`.
  std::string fragment_of(std::string_view message) const;

 private:
  bool is_name(std::string_view token) const;
  std::vector<std::string> wording_of(std::string_view message) const;

  Confirmation::Verdict verdict_;
  std::string ending_;
  std::set<std::string, std::less<>> names_, words_;
};

}  // namespace onnxfit
