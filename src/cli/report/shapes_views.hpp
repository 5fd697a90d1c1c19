#pragma once

#include <string>

#include "cli/report/page.hpp"
#include "onnxfit/shapes.hpp"

namespace onnxfit {

void write(Page& page, const ShapesResult& result);
void write(Page& page, const Resizing& resizing);
std::string json_of(const ShapesResult& result);

}  // namespace onnxfit
