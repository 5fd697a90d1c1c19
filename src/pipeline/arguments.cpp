#include "pipeline/arguments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "support/error.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr int64_t most_elements = int64_t{1} << 48;

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::vector<std::string> input_names(const Model& model) {
  std::vector<std::string> names;
  for (const Port& port : model.inputs) names.push_back(port.name);
  return names;
}

/// Splits at the last separator, since names may hold one too. The name may be left out for a model's only input.
std::pair<Value*, std::string_view> named(std::string_view text, std::string_view flag, const Model& model) {
  const size_t separator = text.find_last_of(":=");
  if (separator != std::string_view::npos) {
    return {&input_named(model, text.substr(0, separator)), trimmed(text.substr(separator + 1))};
  }
  if (model.inputs.size() == 1) return {model.graph->inputs()[0], trimmed(text)};
  throw Error(fmt::format("{} {} does not say which input of {} it is for", flag, text, model.path.string()),
              fmt::format("start it with one of these and a colon: {}", fmt::join(input_names(model), ", ")));
}

/// "[1, 3]", "(1,3,)", "1 3" and "1x3" all give {"1", "3"}.
std::vector<std::string> items_of(std::string_view list) {
  if ((list.starts_with('[') && list.ends_with(']')) || (list.starts_with('(') && list.ends_with(')'))) {
    list = trimmed(list.substr(1, list.size() - 2));
  }
  if (list.ends_with(',')) list.remove_suffix(1);
  if (list.empty()) return {};
  std::string text(list);
  if (!text.contains(',')) {
    for (size_t at = 0; (at = text.find("×")) != std::string::npos;)
      text.replace(at, std::string_view("×").size(), "x");
    const auto is_size_end = [](char c) {
      return std::isdigit(c) != 0 || std::isupper(c) != 0 || c == '?' || c == ' ';
    };
    for (size_t at = 1; at + 1 < text.size(); ++at) {
      const bool is_between = is_size_end(text[at - 1]) && (is_size_end(text[at + 1]) || text[at + 1] == '-');
      if (is_between && (text[at] == 'x' || text[at] == 'X' || text[at] == '*')) text[at] = ',';
    }
  }
  const bool has_commas = text.contains(',');
  std::vector<std::string> items;
  for (const std::string_view item : split_at(text, has_commas ? ',' : ' ')) {
    if (has_commas || !item.empty()) items.emplace_back(trimmed(item));
  }
  return items;
}

bool is_axis_name(std::string_view item) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !item.empty() && std::isdigit(static_cast<unsigned char>(item[0])) == 0 && std::ranges::all_of(item, is_word);
}

}  // namespace

Value& input_named(const Model& model, std::string_view name) {
  const std::vector<std::string> names = input_names(model);
  for (const std::string_view spelling : {name, trimmed(name)}) {
    const auto found = std::ranges::find(names, spelling);
    if (found != names.end()) return *model.graph->inputs()[found - names.begin()];
  }
  const auto close = nearest(name, names);
  throw Error(
      fmt::format("{} has no input called '{}'", model.path.string(), name),
      close ? fmt::format("did you mean '{}'?", *close) : fmt::format("its inputs are: {}", fmt::join(names, ", ")));
}

std::pair<std::string, Shape> parse_shape(std::string_view text, const Model& model) {
  const auto [input, list] = named(text, "--shape", model);
  const std::vector<std::string> items = items_of(list);
  const auto& declared = input->fact.shape;
  if (declared && declared->size() != items.size()) {
    throw Error(fmt::format("--shape {} gives {}, but input '{}' of {} is {}", text, counted(std::ssize(items), "size"),
                            input->name, model.path.string(), input->fact.text()),
                fmt::format("give {}, with commas between", counted(declared->rank(), "size")));
  }
  Shape shape;
  Dims numbers;
  for (const std::string& item : items) {
    const auto number = number_in<int64_t>(item);
    if (number && *number >= 0) {
      shape.emplace_back(numbers.emplace_back(*number));
    } else if (number == -1 || item == "?" || item == "None") {
      shape.push_back(declared ? (*declared)[shape.size()]
                               : Expr::symbol(fmt::format("{}_dim{}", input->name, shape.size())));
    } else if (is_axis_name(item)) {
      shape.push_back(Expr::symbol(item));
    } else {
      throw Error(fmt::format("--shape {}: '{}' is no size", text, item),
                  "write whole numbers, or a name for an open axis, as in --shape image:N,3,224,224");
    }
  }
  if (element_count(numbers) > most_elements) {
    throw Error(fmt::format("--shape {} has more elements than any machine holds", text), "check the sizes");
  }
  return {input->name, shape};
}

std::pair<std::string, Tensor> parse_constant(std::string_view text, const Model& model) {
  const auto [input, list] = named(text, "--set", model);
  const Fact& fact = input->fact;
  const auto fail = [&](const std::string& cause) {
    return Error(fmt::format("--set {}: {}; input '{}' is {}", text, cause, input->name, fact.text()),
                 "write one number for all elements, or one for each, as in --set size=480,640");
  };
  if (!is_numeric(fact.type) || fact.container != Container::tensor) throw fail("only numbers can be set");
  Dims wholes;
  std::vector<double> reals;
  for (const std::string& item : items_of(list)) {
    const std::string word = lowercase(item) == "true" ? "1" : lowercase(item) == "false" ? "0" : item;
    const auto real = number_in<double>(word);
    if (!real || !Range{*real, *real, *real == std::floor(*real)}.within(Range::of(fact.type))) {
      throw fail(fmt::format("'{}' is no {}", item, fact.type));
    }
    reals.push_back(*real);
    wholes.push_back(is_float(fact.type) ? 0 : number_in<int64_t>(word).value_or(static_cast<int64_t>(*real)));
  }
  if (!fact.is_static() && fact.rank() != 1) throw fail("it has open axes, which --shape has to pin first");
  const Dims dims = fact.is_static() ? fact.shape->dims() : Dims{std::ssize(reals)};
  const int64_t count = element_count(dims);
  if (reals.size() == 1 && count <= int64_t{1} << 28) {
    reals.resize(count, reals[0]);
    wholes.resize(count, wholes[0]);
  }
  if (std::ssize(reals) != count) throw fail(fmt::format("that is {}", counted(std::ssize(reals), "value")));
  return {input->name, is_float(fact.type) ? Tensor::from_doubles(fact.type, dims, reals)
                                           : Tensor::from_ints(fact.type, dims, wholes)};
}

std::pair<std::string, Range> parse_range(std::string_view text, const Model& model) {
  const auto [input, bounds] = named(text, "--assume", model);
  const size_t dots = bounds.find("..");
  const auto low = number_in<double>(bounds.substr(0, dots));
  const auto high = dots == std::string_view::npos ? std::nullopt : number_in<double>(bounds.substr(dots + 2));
  const Range range = Range{low.value_or(0), high.value_or(0)}.meet(Range::of(input->fact.type));
  if (!low || !high || !(range.low <= range.high)) {
    throw Error(fmt::format("--assume {} is no range of {} values", text, input->fact.type),
                "write the lowest and the highest value, as in --assume ids:0..30521");
  }
  return {input->name, range};
}

}  // namespace onnxfit
