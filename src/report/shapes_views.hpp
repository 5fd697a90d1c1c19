#pragma once

#include <string>

#include "onnxfit/shapes.hpp"
#include "report/page.hpp"

namespace onnxfit {

void write(Page& page, const ShapesResult& result);
void write(Page& page, const Resizing& resizing);
std::string json_of(const ShapesResult& result);

}  // namespace onnxfit
