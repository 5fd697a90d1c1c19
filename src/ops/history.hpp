// How operators changed between opsets, as far as their schemas do not show it. Private to adopt.cpp, normalize.cpp
// and spell.cpp.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "ir/graph.hpp"
#include "ops/schema.hpp"

namespace onnxfit::history {

/// An old meaning of `op` that no one node of the newest opset has. It is an operator of the internal domain.
struct OldMeaning {
  std::string_view name, op;
  int first_opset, last_opset;
};
inline constexpr std::array old_meanings{
    OldMeaning{"FlatSoftmax", "Softmax", 1, 12}, OldMeaning{"FlatLogSoftmax", "LogSoftmax", 1, 12},
    OldMeaning{"FlatHardmax", "Hardmax", 1, 12}, OldMeaning{"GroupNormalization18", "GroupNormalization", 18, 20},
    OldMeaning{"BatchedScan", "Scan", 8, 8},
};

inline const OldMeaning* old_meaning_of(const Node& node) {
  if (node.domain != internal_domain) return nullptr;
  const auto* found = std::ranges::find(old_meanings, node.op, &OldMeaning::name);
  return found == old_meanings.end() ? nullptr : found;
}

/// Attributes that became an input under another name. The others kept theirs.
struct MovedAttribute {
  std::string_view attribute, input;
};
inline constexpr std::array moved_attributes{
    MovedAttribute{"k", "K"},
    MovedAttribute{"value", "constant_value"},
    MovedAttribute{"paddings", "pads"},
};

/// The position among the inputs of `newest` that an old attribute has moved to.
inline std::optional<size_t> moved_to(const Schema& newest, std::string_view attribute) {
  const auto* moved = std::ranges::find(moved_attributes, attribute, &MovedAttribute::attribute);
  return newest.input_named(moved == moved_attributes.end() ? attribute : moved->input);
}

/// Positions of Resize's inputs in the internal form.
inline constexpr size_t resize_roi = 1, resize_scales = 2, resize_sizes = 3;

}  // namespace onnxfit::history
