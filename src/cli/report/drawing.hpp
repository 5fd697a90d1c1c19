#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "onnxfit/cause.hpp"

namespace onnxfit {

/// For templates/drawing.html: the boxes of a sketch that has some, in rows from the top, with an arrow from each
/// source.
nlohmann::json drawing_of(const Sketch& sketch, std::string_view caption);

}  // namespace onnxfit
