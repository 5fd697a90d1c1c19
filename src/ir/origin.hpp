#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/attributes.hpp"
#include "ir/notes.hpp"
#include "onnxfit/source_line.hpp"

namespace onnxfit {

/// A node as the user's file has it. Every node that a rewrite makes from it shares the record.
struct Origin {
  /// The node's name or, if it has none, that of its first output.
  std::string name;
  std::string op;
  Notes notes;
  /// By the attribute's name, for those that have any.
  std::map<std::string, AttributeNotes> attribute_notes;
  /// The encoded fields that say on which devices it runs, and the tensors that they shard.
  std::string devices;
  std::vector<std::string> sharded_tensors;

  /// How the file spells the node, which is what `check` judges.
  int opset = 0;
  Attributes attributes;
  /// For each input in the file, its position among the inputs of the internal form; -1 for an empty name.
  std::vector<int> input_positions;
  int output_count = 0;
};

SourceLine source_of(const Origin& origin);

}  // namespace onnxfit
