#pragma once

#include <string>

#include "onnxfit/manual.hpp"
#include "report/page.hpp"

namespace onnxfit {

void write(Page& page, const CodeEntry& entry);
std::string json_of(const CodeEntry& entry);

// The pages of docs/ that are made from the product's own data.
std::string codes_page();
std::string rules_page();
std::string targets_page();

/// Safe inside a cell of a Markdown table.
std::string table_cell(std::string_view text);

}  // namespace onnxfit
