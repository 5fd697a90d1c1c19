#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/attributes.hpp"
#include "onnxfit/source_line.hpp"

namespace onnxfit {

using Metadata = std::vector<std::pair<std::string, std::string>>;

/// A node as the user's file has it. Every node that a rewrite makes from it shares the record.
struct Origin {
  /// The node's name or, if it has none, that of its first output.
  std::string name;
  std::string op;
  std::string doc;
  Metadata metadata;

  /// How the file spells the node, which is what `check` judges.
  Attributes attributes;
  /// For each input in the file, its position among the inputs of the internal form; -1 for an empty name.
  std::vector<int> input_positions;
  int output_count = 0;
};

SourceLine source_of(const Origin& origin);

}  // namespace onnxfit
