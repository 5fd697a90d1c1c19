#pragma once

#include <string_view>
#include <vector>

#include "ir/model.hpp"
#include "onnxfit/cause.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Those of `causes` that a vendor's error text is about, the likeliest first, and in each the node that the text names
/// first. If it is about none of them but is known, one cause that says what it means. Else nothing.
std::vector<Cause> causes_behind(std::string_view log, const Model& model, const Target& target,
                                 std::vector<Cause> causes);

/// The nodes of those causes, without asking what would fix them.
std::vector<const Node*> suspects_in(std::string_view log, const Model& model, const Target& target);

/// The code of a cause that only the vendor's text shows.
inline constexpr std::string_view vendor_error_code = "vendor-error";

}  // namespace onnxfit
