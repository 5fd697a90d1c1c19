#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace onnxfit {

/// templates/page.html, filled in. Every text in `data` is escaped and, since a page gets sent around, loses the
/// folders of its paths. An empty text counts as false.
std::string render_page(nlohmann::json data);

}  // namespace onnxfit
