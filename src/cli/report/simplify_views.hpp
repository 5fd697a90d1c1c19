#pragma once

#include <string>

#include "cli/report/page.hpp"
#include "onnxfit/simplify.hpp"

namespace onnxfit {

void write(Page& page, const SimplifyResult& result);
std::string json_of(const SimplifyResult& result);

}  // namespace onnxfit
