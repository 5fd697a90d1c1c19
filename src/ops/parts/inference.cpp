#include "ops/parts/inference.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ops/traits.hpp"

namespace onnxfit::ops {
namespace {

/// No tensor has more axes than this, so a longer operand does not hold a shape.
constexpr int64_t most_axes = 4096;

/// Sees through the Concat that joins known sizes to unknown ones.
std::optional<Elements> elements_of(const Value& value, int depth) {
  if (const auto contents = contents_of(value.fact)) return Elements(contents->begin(), contents->end());
  if (!value.fact.is_static()) return std::nullopt;
  const int64_t count = value.fact.shape->count().number();
  if (count > most_axes) return std::nullopt;
  if (value.is_constant() && is_integer(value.fact.type) && is_numeric(value.fact.type)) {
    const Dims numbers = value.fact.constant->ints();
    return Elements(numbers.begin(), numbers.end());
  }
  const Node* concat = value.produced_by("Concat");
  const Node* cast = value.produced_by("Cast");
  if (cast != nullptr && value.fact.type == Type::i64 && is_integer(cast->input(0)->fact.type) && depth > 0) {
    return elements_of(*cast->input(0), depth - 1);
  }
  if (concat == nullptr || value.fact.rank() != 1 || depth == 0) return Elements(count);
  Elements all;
  for (const Value* part : concat->inputs()) {
    const auto elements = elements_of(*part, depth - 1);
    if (!elements) return Elements(count);
    all.insert(all.end(), elements->begin(), elements->end());
  }
  return all;
}

/// The nearest number of `digits` significant bits that is at least `value`.
double rounded_up(double value, int digits, double smallest, double largest) {
  if (value == 0 || value == infinity) return value;
  if (value > largest) return infinity;
  if (value < -largest) return -largest;
  if (std::abs(value) < smallest) return value > 0 ? smallest : 0;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::ceil(std::ldexp(fraction, digits)), exponent - digits);
}

Range as_stored(Range range, Type type) {
  if (std::isnan(range.low) || std::isnan(range.high) || range.low > range.high || !is_numeric(type)) return {};
  if (!is_float(type)) {
    range = {std::ceil(range.low), std::floor(range.high), true};
    if (range.low > range.high || !range.within(Range::of(type))) return {};
    // Past 2^53, the doubles that bounds are worked out in have rounded.
    if (std::abs(range.low) > 0x1p53) range.low -= std::abs(range.low) * 1e-15;
    if (std::abs(range.high) > 0x1p53) range.high += std::abs(range.high) * 1e-15;
    return range.meet(Range::of(type));
  }
  if (type == Type::f64) return range;
  const int digits = type == Type::f32 ? 24 : type == Type::f16 ? 11 : 8;
  const double smallest = type == Type::f16 ? 0x1p-14 : 0x1p-126, largest = largest_of(type);
  const auto up = [&](double value) { return rounded_up(value, digits, smallest, largest); };
  return {-up(-range.low), up(range.high), range.whole};
}

int knowledge_of(const Expr& size) {
  return size.is_number() ? 3 : size.depends_on(Source::analysis) ? 0 : size.depends_on(Source::data) ? 1 : 2;
}

}  // namespace

Inference::Inference(Node& inferred, Demands* demands)
    : node(inferred), results(inferred.outputs().size()), demands_(demands) {
  if (!has(0)) return;
  for (Fact& result : results) result.type = type(0);
}

const Fact& Inference::fact(size_t input) const {
  if (!has(input)) fail(fmt::format("input {} is missing", input));
  return node.input(input)->fact;
}

const Shape& Inference::shape(size_t input) const {
  if (!fact(input).shape) throw NotKnown();
  return *fact(input).shape;
}

const Shape& Inference::shape(size_t input, int64_t rank) const {
  if (shape(input).rank() != rank) fail(fmt::format("input {} must have rank {}", input, rank));
  return shape(input);
}

const Shape& Inference::shape_from_rank(size_t input, int64_t lowest_rank) const {
  if (rank(input) < lowest_rank) fail(fmt::format("input {} must have rank {} or more", input, lowest_rank));
  return shape(input);
}

const Expr& Inference::size(size_t input, int64_t position) const { return shape(input)[axis(position, rank(input))]; }

Range Inference::range(size_t input) const {
  const Fact& known = fact(input);
  const bool is_quantized_weight = known.constant && is_integer(known.type) && bits_of(known.type) <= 8 &&
                                   known.constant->count() > small_constant_elements * 16;
  return is_quantized_weight ? Range::of(known.type) : known.range();
}

Dims Inference::ints(size_t input) const {
  if (!fact(input).constant) throw NotKnown();
  require(is_numeric(type(input)), "an input that must hold numbers does not");
  return fact(input).constant->ints();
}

Elements Inference::elements(size_t input) const {
  require(has(input), "an input is missing");
  auto found = elements_of(*node.input(input), 4);
  if (!found) throw NotKnown();
  return std::move(*found);
}

std::optional<Expr> Inference::element(size_t input) const {
  const auto contents = contents_of(fact(input));
  return contents && contents->size() == 1 ? std::optional(contents->front()) : std::nullopt;
}

Shape Inference::sizes(size_t input) {
  Shape sizes;
  for (const auto& known : elements(input)) {
    if (known) need_at_least(*known, 0, "as a size", input);
    const double high = known ? 0 : range(input).high;
    sizes.push_back(known ? *known : size_from(input, high < 0x1p31 - 1 ? std::optional<Expr>(high) : std::nullopt));
  }
  return sizes;
}

Expr Inference::one_size(size_t input) {
  if (!fact(input).is_static()) return size_from(input);
  const Shape all = sizes(input);
  require(all.size() == 1, "an input that must hold one number does not");
  return all[0];
}

int64_t Inference::positive_attr(std::string_view name) const {
  if (attr(name) <= 0) fail(fmt::format("{} must be positive", name));
  return attr(name);
}

Type Inference::type_attr(std::string_view name, Type fallback) const {
  return attr(name, 0) == 0 ? fallback : type_numbered(attr(name));
}

std::string Inference::text_attr(std::string_view name, const char* fallback) const {
  return node.attr<std::string>(name, fallback);
}

Dims Inference::list_attr(std::string_view name, int64_t length, int64_t fallback) const {
  Dims list = node.attr<Dims>(name, {});
  if (list.empty()) return Dims(length, fallback);
  if (std::ssize(list) != length) fail(fmt::format("{} must have {} numbers", name, length));
  return list;
}

int64_t Inference::axis(int64_t axis, int64_t rank) const {
  if (axis < -rank || axis >= rank) fail(fmt::format("there is no axis {} at rank {}", axis, rank));
  return axis < 0 ? axis + rank : axis;
}

Dims Inference::axes(Dims axes, int64_t rank) const {
  for (int64_t& each : axes) each = axis(each, rank);
  return axes;
}

void Inference::set_type(Type type, size_t output) {
  if (output < results.size()) results[output].type = type;
}

void Inference::set_shape(Shape shape, size_t output) {
  if (output >= results.size()) return;
  for (Expr& size : shape) {
    if (size.low() >= 0) continue;
    need_at_least(size, 0, "as a size");
    size = size.high() < 0 ? 0 : size.at_least(0);
  }
  results[output].shape = std::move(shape);
}

void Inference::set_contents(std::vector<Expr> contents, size_t output) {
  Fact& result = results[output];
  if (!result.is_static() || result.shape->count() != std::ssize(contents) || !is_numeric(result.type)) return;
  if (std::ranges::all_of(contents, &Expr::is_number)) {
    result.constant =
        Tensor::from_ints(result.type, result.shape->dims(), Shape(contents.begin(), contents.end()).dims());
    return;
  }
  Range all = range_of(contents[0]);
  for (const Expr& element : contents) all = all.join(range_of(element));
  set_range(all, output);
  result.contents = std::move(contents);
}

void Inference::set_range(Range range, size_t output) {
  if (output >= results.size()) return;
  Fact& result = results[output];
  // A double does not tell the ends of a 64-bit type from the numbers just past them, which wrap.
  const bool reaches_end = range.low <= -0x1p63 || range.high >= (result.type == Type::u64 ? 0x1p64 : 0x1p63);
  if (reaches_end && is_integer(result.type) && has_trait(node, Trait::ring)) return;
  result.bounds = result.bounds.meet(as_stored(range, result.type));
}

void Inference::set(Fact fact, size_t output) {
  if (output < results.size()) results[output] = std::move(fact);
}

const Shape& Inference::result_shape(size_t output) const {
  if (output >= results.size() || !results[output].shape) throw NotKnown();
  return *results[output].shape;
}

Expr Inference::mint(Source source, const std::optional<Expr>& bound) {
  if (bound && bound->high() <= 0) return 0;
  return minted_.emplace_back(Expr::fresh(source, bound));
}

bool Inference::has_minted(const Expr& size) const {
  return !minted_.empty() && std::ranges::any_of(size.symbols(), [&](const Expr& symbol) {
    return std::ranges::contains(minted_, symbol);
  });
}

Expr Inference::size_from(size_t input, const std::optional<Expr>& bound) {
  return mint(has(input) && varies_with_data(*node.input(input)) ? Source::data : Source::analysis, bound);
}

Shape Inference::shape_from(size_t input, int64_t rank, const std::optional<Expr>& bound) {
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(size_from(input, bound));
  return shape;
}

void Inference::demand(Demand demand, bool can_never_hold) {
  demand.node = &node;
  if (demands_ != nullptr) {
    demands_->push_back(std::move(demand));
  } else if (can_never_hold) {
    fail("it gets " + demand.text());
  }
}

Expr Inference::need_equal(const Expr& found, const Expr& wanted, std::string_view what, int operand) {
  if (found == wanted) return found;
  demand({nullptr, Demand::Kind::equal, found, wanted, what, operand},
         found.high() < wanted.low() || wanted.high() < found.low());
  return knowledge_of(wanted) > knowledge_of(found) ? wanted : found;
}

void Inference::need_at_most(const Expr& found, const Expr& wanted, std::string_view what, int operand) {
  if (found.high() <= wanted.low()) return;
  demand({nullptr, Demand::Kind::at_most, found, wanted, what, operand}, found.low() > wanted.high());
}

void Inference::need_at_least(const Expr& found, const Expr& wanted, std::string_view what, int operand) {
  if (found.low() >= wanted.high()) return;
  demand({nullptr, Demand::Kind::at_least, found, wanted, what, operand}, found.high() < wanted.low());
}

Expr Inference::need_multiple(const Expr& found, const Expr& wanted, std::string_view what, int operand) {
  const Expr quotient = wanted == 0 ? Expr(0) : floor_div(found, wanted);
  if (quotient * wanted != found) {
    demand({nullptr, Demand::Kind::multiple, found, wanted, what, operand}, found.is_number() && wanted.is_number());
  }
  return quotient;
}

Shape Inference::broadcast(const Shape& found, const Shape& wanted, int operand) {
  Shape result = found.rank() < wanted.rank() ? joined(Shape(wanted.rank() - found.rank(), Expr(1)), found) : found;
  for (int64_t i = 0; i < wanted.rank(); ++i) {
    Expr& size = result[result.rank() - wanted.rank() + i];
    if (wanted[i] == 1 || size == wanted[i]) continue;
    if (size != 1) {
      demand({nullptr, Demand::Kind::broadcast, size, wanted[i], "entries along an axis", operand},
             size.is_number() && wanted[i].is_number());
    }
    size = onnxfit::broadcast(size, wanted[i]);
  }
  return result;
}

void Inference::require(bool condition, std::string_view otherwise) const {
  if (!condition) fail(otherwise);
}

void Inference::fail(std::string_view cause) const { throw ShapeError(node, std::string(cause)); }

Fact either(Inference& c, const Fact& a, const Fact& b, Source source) {
  Fact both{.type = a.type == Type::unknown ? b.type : a.type, .container = a.container};
  if (a.container == Container::tensor) both.container = b.container;
  both.bounds = a.range().join(b.range());
  if (a.shape && b.shape && a.rank() == b.rank()) {
    both.shape = a.shape;
    for (int64_t axis = 0; axis < a.rank(); ++axis) {
      const Expr &one = (*a.shape)[axis], &other = (*b.shape)[axis];
      if (one != other) (*both.shape)[axis] = c.mint(source, max(one, other));
    }
  }
  if (a.constant == b.constant) both.constant = a.constant;
  if (a.contents == b.contents && a.shape == b.shape) both.contents = a.contents;
  if (a.members && b.members && a.members->size() == b.members->size()) {
    std::vector<Fact> members = a.members->items();
    for (size_t i = 0; i < members.size(); ++i) members[i] = either(c, members[i], (*b.members)[i], source);
    both.members = std::move(members);
  }
  return both;
}

bool varies_with_data(const Value& value) {
  const auto from_data = [](const Expr& size) { return size.depends_on(Source::data); };
  std::vector<const Value*> open{&value};
  std::unordered_set<const Value*> seen{&value};
  while (!open.empty()) {
    const Value& next = *open.back();
    open.pop_back();
    if (next.fact.contents && std::ranges::any_of(*next.fact.contents, from_data)) return true;
    if (next.is_constant() || next.fact.contents) continue;
    const Node* producer = next.producer();
    // Arithmetic on sizes is short, so a long search means that this is something else.
    if (producer == nullptr || !producer->subgraphs().empty() || seen.size() > 500) return true;
    if (has_trait(*producer, Trait::draws_at_random)) return true;
    if (has_trait(*producer, Trait::ignores_values)) continue;
    for (const Value* input : producer->inputs()) {
      if (input != nullptr && seen.insert(input).second) open.push_back(input);
    }
  }
  return false;
}

Expr is_less(const Expr& a, const Expr& b) {
  if (provably_at_most(b, a)) return 0;
  if (a.high() < b.low() || provably_at_most(a + 1, b)) return 1;
  return min(max(b - a, 0), 1);
}

Range range_of(const Expr& expr) {
  const Range range{static_cast<double>(expr.low()), static_cast<double>(expr.high()), true};
  return range.magnitude() < 0x1p62 ? range : range.meet({-expr.magnitude(), expr.magnitude()});
}

void same_shape(Inference& c) { c.set_shape(c.shape(0)); }

void broadcast_shape(Inference& c) {
  Shape shape = c.shape(0);
  for (size_t i = 1; i < c.input_count(); ++i) shape = c.broadcast(shape, c.shape(i), i);
  c.set_shape(std::move(shape));
}

Range positions_in(const Expr& size) {
  return {0, std::clamp(range_of(size).high - 1, 0.0, Range::of(Type::i32).high), true};
}

}  // namespace onnxfit::ops
