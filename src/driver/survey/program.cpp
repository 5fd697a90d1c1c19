#include "driver/survey/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "driver/diagnose/witness.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"

namespace onnxfit {
namespace {

constexpr int64_t most_elements = 4096, most_written_weights = 8;

std::string declaration(const Variable& variable) {
  return fmt::format("{}{} {}", variable.type,
                     variable.dims.empty() ? "" : fmt::format("[{}]", fmt::join(variable.dims, ",")), variable);
}

}  // namespace

std::string call(std::string_view op, std::initializer_list<Attribute> attributes) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : attributes) parts.push_back(name + " = " + text_of(value));
  return fmt::format("{} <{}>", op, fmt::join(parts, ", "));
}

std::string Program::next_name(char letter) const { return fmt::format("{}{}", letter, lines_.size()); }

Variable Program::input(Type type, const Dims& dims) {
  const Variable variable{next_name('x'), type, dims};
  lines_.push_back({Line::Kind::input, declaration(variable), {variable}});
  return variable;
}

Variable Program::constant(const Tensor& tensor) {
  const Variable variable{next_name('c'), tensor.type(), tensor.dims()};
  const std::string values = is_float(tensor.type()) ? fmt::format("{:.9g}", fmt::join(tensor.doubles(), ","))
                                                     : fmt::format("{}", fmt::join(tensor.ints(), ","));
  lines_.push_back({Line::Kind::constant, fmt::format("{} = {{{}}}", declaration(variable), values), {variable}});
  return variable;
}

Variable Program::weights(Type type, const Dims& dims) {
  const int64_t count = element_count(dims);
  if (sizes_ == Sizes::lifelike) {
    const auto is_alike = [&](const Line& line) {
      return line.kind == Line::Kind::weights && line.results[0].type == type && line.results[0].dims == dims;
    };
    if (const auto shared = std::ranges::find_if(lines_, is_alike); shared != lines_.end() && rng.flip())
      return shared->results[0];
    if (count > most_written_weights) {
      const Variable variable{fmt::format("{}{}", stored_prefix, lines_.size()), type, dims};
      lines_.push_back({Line::Kind::weights, declaration(variable), {variable}});
      return variable;
    }
  }
  if (is_float(type)) return constant(Tensor::from_doubles(type, dims, rng.reals(count, -1, 1)));
  return constant(
      Tensor::from_ints(type, dims, type == Type::boolean ? rng.ints(count, 0, 1) : rng.ints(count, -4, 4)));
}

Variable Program::add(const std::string& call, const std::vector<Variable>& operands, int output_count) {
  Line line{Line::Kind::statement};
  std::vector<std::string> names;
  for (int i = 0; i < output_count; ++i) {
    names.push_back(next_name('t') + (i == 0 ? "" : fmt::format("_{}", i)));
    line.results.push_back({names.back()});
  }
  for (const Variable& operand : operands) line.reads.push_back(operand.name);
  line.text = fmt::format("{} = {} ({})", fmt::join(names, ", "), call, fmt::join(line.reads, ", "));
  lines_.push_back(std::move(line));

  Line& added = lines_.back();
  try {
    const Model model = parse_model(text_header(opset) + text(names));
    infer(*model.graph);
    for (int i = 0; i < output_count; ++i) {
      const Fact& fact = model.graph->nodes().back().output(i)->fact;
      if (!fact.shape || fact.type == Type::unknown) throw Misfit{};
      added.is_open = !fact.is_static();
      added.results[i].type = fact.type;
      for (const Expr& size : *fact.shape) added.results[i].dims.push_back(size.high());
      const int64_t count = element_count(added.results[i].dims);
      if (count == 0 || count > most_elements) throw Misfit{};
    }
  } catch (const Error&) {
    throw Misfit{};
  }
  return added.results[0];
}

std::vector<Variable> Program::candidates(const std::function<bool(const Variable&)>& wanted) const {
  std::vector<Variable> found;
  for (const Line& line : lines_) {
    if ((line.kind == Line::Kind::input || line.kind == Line::Kind::statement) && !line.is_open)
      std::ranges::copy_if(line.results, std::back_inserter(found), wanted);
  }
  return found;
}

Variable Program::pick(std::initializer_list<Type> types, int64_t lowest_rank, int64_t highest_rank) {
  const auto found = candidates([&](const Variable& variable) {
    return std::ranges::contains(types, variable.type) && lowest_rank <= variable.rank() &&
           variable.rank() <= highest_rank;
  });
  if (!found.empty()) {
    const int64_t last = std::ssize(found) - 1;
    return found[rng.between(0, 2) > 0 ? last : rng.between(0, last)];
  }
  const Type type = rng.one_of(types);
  const int64_t rank =
      rng.between(std::max<int64_t>(lowest_rank, 1), std::max(lowest_rank, std::min<int64_t>(highest_rank, 4)));
  return input(type, any_dims(rank));
}

Dims Program::any_dims(int64_t rank) {
  if (sizes_ == Sizes::tiny) return rng.ints(rank, 1, 6);
  Dims dims(rank);
  do {
    for (int64_t& size : dims) size = rng.one_of({1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12, 16, 17, 24, 32, 64});
    if (rank > 1 && rng.between(0, 3) > 0) dims[0] = 1;
  } while (element_count(dims) > most_elements / 2);
  return dims;
}

Variable Program::some(Type type, const Dims& dims) {
  const auto found =
      candidates([&](const Variable& variable) { return variable.type == type && variable.dims == dims; });
  if (!found.empty() && rng.between(0, 3) > 0) return found[rng.between(0, std::ssize(found) - 1)];
  return rng.flip() ? input(type, dims) : weights(type, dims);
}

bool Program::attempt(const std::function<void(Program&)>& recipe) {
  const size_t before = lines_.size();
  try {
    recipe(*this);
    return true;
  } catch (const Misfit&) {
    lines_.resize(before);
    return false;
  }
}

std::vector<std::string> Program::results() const {
  std::vector<std::string> names;
  for (const Line& line : lines_) {
    if (line.kind != Line::Kind::statement) continue;
    for (const Variable& result : line.results) names.push_back(result.name);
  }
  return names;
}

std::vector<std::string> Program::loose_ends() const {
  std::vector<std::string> names = results();
  for (const Line& line : lines_)
    std::erase_if(names, [&](const std::string& name) { return std::ranges::contains(line.reads, name); });
  return names;
}

std::map<std::string, Dims> Program::input_sizes() const {
  std::map<std::string, Dims> sizes;
  for (const Line& line : lines_) {
    if (line.kind == Line::Kind::input) sizes[line.results[0].name] = line.results[0].dims;
  }
  return sizes;
}

std::string Program::text(const std::vector<std::string>& outputs, bool is_open) const {
  std::set<std::string> needed(outputs.begin(), outputs.end());
  std::vector<std::string> inputs, constants, statements, ports;
  for (const Line& line : lines_ | std::views::reverse) {
    if (std::ranges::none_of(line.results, [&](const Variable& result) { return needed.contains(result.name); }))
      continue;
    needed.insert(line.reads.begin(), line.reads.end());
    auto& part = line.kind == Line::Kind::statement  ? statements
                 : line.kind == Line::Kind::constant ? constants
                                                     : inputs;
    part.insert(part.begin(), line.text);
    if (is_open && line.kind == Line::Kind::input && line.results[0].rank() > 0)
      part.front().insert(part.front().find('[') + 1, "n");
    for (const Variable& result : line.results) {
      if (!std::ranges::contains(outputs, result.name)) continue;
      if (result.type == Type::unknown) {
        ports.push_back(result.name);  // its type is what is to be found out
        continue;
      }
      const std::vector<std::string> open(result.dims.size(), "?");
      ports.push_back((is_open || line.is_open) && !open.empty()
                          ? fmt::format("{}[{}] {}", result.type, fmt::join(open, ","), result)
                          : declaration(result));
    }
  }
  return fmt::format("g ({}) => ({})\n<{}> {{\n  {}\n}}\n", fmt::join(inputs, ", "), fmt::join(ports, ", "),
                     fmt::join(constants, ", "), fmt::join(statements, "\n  "));
}

}  // namespace onnxfit
