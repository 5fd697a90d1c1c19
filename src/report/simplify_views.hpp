#pragma once

#include <string>

#include "onnxfit/simplify.hpp"
#include "report/page.hpp"

namespace onnxfit {

void write(Page& page, const SimplifyResult& result);
std::string json_of(const SimplifyResult& result);

}  // namespace onnxfit
