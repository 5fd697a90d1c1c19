#pragma once

#include <string>

#include "cli/report/page.hpp"
#include "onnxfit/manual.hpp"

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
