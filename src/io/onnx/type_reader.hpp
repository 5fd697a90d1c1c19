#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "ir/fact.hpp"

namespace onnxfit::proto {

/// Turns the types that one model declares into facts. For a sequence or an optional, the type is that of its members.
class TypeReader {
 public:
  /// Keeps made-up names clear of those that this input's axes have. Call it for all inputs first.
  void reserve_names(std::string_view encoded);

  /// An input of the model. An axis of size -1, "?" or nothing gets a symbol of its own, such as x_dim0.
  Fact input(std::string_view encoded, std::string_view input_name);
  /// An output of the model, whose axes keep their names.
  Fact output(std::string_view encoded) const;
  /// Any other tensor. The name of an axis counts only if an input's axis has it.
  Fact inner(std::string_view encoded) const;

 private:
  std::set<std::string, std::less<>> input_axes_;
};

}  // namespace onnxfit::proto
