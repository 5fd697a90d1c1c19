// Reads target files of earlier formats. The rest of the loader knows only today's.
#include <fmt/format.h>

#include <map>

#include "target/target_file.hpp"

namespace onnxfit {
namespace {

constexpr int todays_format = 2;

/// The conditions of format 1 that were true or false, and what `true` is in general terms.
const std::map<std::string, std::string_view> retired_flags = {
    {"all_constant", "every_input.constant = true"},
    {"bounds_cross", "compare = 'input1.lowest >= input2.highest'"},
    {"indices_outnumber", "input0.static = true, input1.static = true, compare = 'input1.shape > input0.shape'"},
    {"must_tie", "compare = 'axis_sizes > input0.possible_values'"},
    {"resizes_other_axes",
     "any = [{ compare = 'resized_axes not in axes' }, { resized_axes.length.min = 1, not.axes.length.min = 0 }]"},
};

/// `bounds_cross = false` becomes `not = { compare = '...' }`.
void migrate_from_format_1(Entry& entry) {
  if (entry.key == "attr") return;  // its keys are the names of attributes
  if (entry.key == "smaller_inputs") entry.key = "broadcast_inputs";
  if (const auto retired = retired_flags.find(entry.key); retired != retired_flags.end()) {
    entry = entry.parse_in_place(fmt::format("{} = {{ {} }}", entry.flag() ? "all" : "not", retired->second));
  }
  for (Entry& child : entry.children) migrate_from_format_1(child);
}

}  // namespace

Entry parse_target_file(std::string_view toml, const std::string& label) {
  Entry file = Entry::parse(toml, label);
  const Entry* stated = file.find("format");
  const int format = stated != nullptr ? stated->integer() : 1;
  if (format < 1 || format > todays_format) {
    stated->fail(fmt::format("this file has format {}, and this onnxfit reads formats 1 to {}", format, todays_format),
                 "use a newer onnxfit");
  }
  if (format == 1) migrate_from_format_1(file);
  return file;
}

}  // namespace onnxfit
