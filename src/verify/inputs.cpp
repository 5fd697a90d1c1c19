#include "verify/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <unordered_set>

#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "runtime/interface.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"
#include "verify/compare.hpp"

namespace onnxfit {
namespace {

/// Unlike the standard distributions, it gives the same numbers with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(hash_combine(seed, 1)) {}

  uint64_t bits() {  // SplitMix64
    uint64_t z = state_ += 0x9e3779b97f4a7c15ULL;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31U);
  }
  double unit() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(count)); }
  /// Near enough: the sum of four uniform numbers.
  double normal() {
    const uint64_t z = bits();
    const auto sum = static_cast<double>((z & 0xffffU) + (z >> 16U & 0xffffU) + (z >> 32U & 0xffffU) + (z >> 48U));
    return (sum + unit() - 0x1p17) * (1.7320508 * 0x1p-16);
  }

  /// `count` different numbers below `limit`, in random order.
  Dims distinct(int64_t count, int64_t limit) {
    Dims chosen(count);
    std::unordered_map<int64_t, int64_t> swapped;
    const auto at = [&](int64_t place) { return swapped.try_emplace(place, place).first->second; };
    for (int64_t i = 0; i < count; ++i) {
      const int64_t other = i + below(limit - i), displaced = at(i);
      chosen[i] = at(other);
      swapped[other] = displaced;
    }
    return chosen;
  }

 private:
  uint64_t state_;
};

/// Draws the elements of one input, or of one column of it.
class Lane {
 public:
  Lane(Need need, Type type, const Style& style, int restraint)
      : need_(std::move(need)), style_(style), is_float_(is_float(type)) {
    if (type == Type::boolean) need_.is_mask = true;
    const bool unconstrained = !std::isfinite(need_.valid.magnitude());
    if (is_integer(type) && bits_of(type) == 8) style_.scale *= 16;
    if (is_integer(type)) need_.add({.valid = Range::of(type)});
    if (style.in_domain || restraint > 0) need_.add({.valid = need_.domain});
    if (need_.is_index && (!style.negative_indices || restraint > 0)) need_.add({.valid = {0, infinity}});
    if (restraint > 0) need_.add({.valid = restrained_range(restraint, unconstrained)});
    if (range().whole) need_.valid = {std::ceil(range().low), std::floor(range().high), true};
    if (range().low > range().high) need_.valid.high = range().low;
    spans_range_ = range().whole && !unconstrained;
  }

  const Need& need() const { return need_; }
  const Range& range() const { return need_.valid; }

  double draw(Random& random) const {
    if (need_.is_mask) return std::clamp(random.unit() < style_.mask_share ? 1.0 : 0.0, range().low, range().high);
    if (!need_.landmarks.empty() && (range().whole || style_.spread == Style::Spread::halves) && random.below(3) == 0) {
      const double landmark = need_.landmarks[random.below(std::ssize(need_.landmarks))];
      if (std::isnan(landmark) ? is_float_ : range().contains(landmark)) return landmark;
    }
    double value = spans_range_ ? anywhere_in_range(random) : moved_into_range(unbounded(random), random);
    if (need_.is_divisor && std::abs(value) < 0.01 * style_.scale + 1e-3) value = range().contains(1) ? 1 : range().low;
    return value;
  }

 private:
  Range restrained_range(int restraint, bool unconstrained) const {
    if (is_float_ && !range().whole) return restraint < 3 ? Range{0.1, 1} : Range{0.5, 0.6};
    if (restraint == 1) return unconstrained ? Range{0, 3} : Range{};
    if (need_.is_mask || need_.distinct_for != nullptr) return {};
    return restraint == 2 ? Range{0, 1} : restraint == 3 ? Range{1, 1} : Range{0, 0};
  }

  double unbounded(Random& random) const {
    const double spread = style_.spread == Style::Spread::uniform ? random.unit() : random.normal();
    const double value = spread * style_.scale + style_.shift;
    if (range().whole) return std::round(style_.spread == Style::Spread::halves ? value : 4 * value);
    return style_.spread == Style::Spread::halves ? std::round(2 * value) / 2 : value;
  }

  /// The ends come more often than their share.
  double anywhere_in_range(Random& random) const {
    const int64_t roll = random.below(8);
    if (roll < 2) return roll == 0 ? range().low : range().high;
    return range().low + std::floor(random.unit() * (range().high - range().low + 1));
  }

  double moved_into_range(double value, Random& random) const {
    if (range().contains(value)) return value;
    const double mirrored = value < range().low ? range().low + std::abs(value) : range().high - std::abs(value);
    if (range().contains(mirrored)) return mirrored;
    const double inside = range().low + random.unit() * (range().high - range().low);
    return range().whole ? std::round(inside) : inside;
  }

  Need need_;
  Style style_;
  bool is_float_, spans_range_ = false;
};

/// A lane whose values, with those of the others for the same node, name places that must all differ.
struct Coordinate {
  std::vector<double>* values;
  /// Its elements are first, first + step, ...
  int64_t first, step;
  /// The axes that they run over.
  Dims dims;
  int64_t low, size;
  bool may_wrap;
};

/// Numbers the places that the coordinates can name, draws different ones, and spells each in mixed radix. Where there
/// are too few places for that, the element at (i, j, ...) gets place number i + j + ..., which differs along any axis.
void make_distinct(const std::vector<Coordinate>& coordinates, Random& random) {
  int64_t places = 1;
  for (const Coordinate& each : coordinates) places = checked_mul(places, each.size).value_or(places);
  const Dims &dims = coordinates[0].dims, strides = strides_of(dims);
  const int64_t count = element_count(dims);
  const Dims drawn = random.distinct(std::min(count, places), places);
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = count <= places ? i : 0;
    for (size_t axis = 0; count > places && axis < dims.size(); ++axis) position += i / strides[axis] % dims[axis];
    int64_t place = drawn[position % places];
    for (const Coordinate& each : coordinates) {
      const int64_t wrap = each.may_wrap && random.below(2) == 0 ? each.size : 0;
      (*each.values)[each.first + i * each.step] = static_cast<double>(each.low + place % each.size - wrap);
      place /= each.size;
    }
  }
}

using CoordinateGroups = std::vector<std::pair<const Node*, std::vector<Coordinate>>>;

void enlist(const Lane& lane, Coordinate coordinate, CoordinateGroups& groups) {
  const Range& range = lane.range();
  if (lane.need().distinct_for == nullptr || range.magnitude() > 1e15) return;
  coordinate.low = static_cast<int64_t>(lane.need().is_index ? std::max(range.low, 0.0) : range.low);
  coordinate.size = std::max<int64_t>(static_cast<int64_t>(range.high) - coordinate.low + 1, 1);
  coordinate.may_wrap = lane.need().is_index && range.low == -range.high - 1;
  const auto group = std::ranges::find_if(groups, [&](const auto& each) {
    return each.first == lane.need().distinct_for &&
           element_count(each.second[0].dims) == element_count(coordinate.dims);
  });
  (group != groups.end() ? *group : groups.emplace_back(lane.need().distinct_for, 0)).second.push_back(coordinate);
}

void fill(std::vector<double>& values, const Dims& dims, Type type, const Needs& needs, const Style& style,
          int restraint, Random& random, CoordinateGroups& groups) {
  const int64_t count = element_count(dims);
  if (needs.all.contents && std::ssize(*needs.all.contents) == count) {
    values = *needs.all.contents;
    return;
  }
  values.resize(count);
  const int64_t width = needs.columns.empty() || dims.empty() ? 1 : dims.back();
  for (int64_t column = 0; column < width; ++column) {
    Need need = needs.all;
    if (needs.columns.contains(column)) need.add(needs.columns.at(column));
    const Lane lane(need, type, style, restraint);
    for (int64_t i = column; i < count; i += width) values[i] = lane.draw(random);
    enlist(lane, {&values, column, width, Dims(dims.begin(), dims.end() - (width > 1 ? 1 : 0))}, groups);
  }
}

Tensor of_other_type(Type type, const Dims& dims, Random& random) {
  if (type == Type::string) {
    std::vector<std::string> words(element_count(dims));
    for (std::string& word : words) word = std::to_string(random.below(8));
    return Tensor::from_strings(dims, words);
  }
  // With the highest bit of the exponent clear, no float type has a NaN; the lowest bit avoids 0x80, which is one.
  std::vector<std::byte> bytes(byte_count(type, element_count(dims)));
  for (std::byte& byte : bytes)
    byte = static_cast<std::byte>(is_float(type) ? (random.bits() & 0xbfU) | 1U : random.bits());
  return {type, dims, std::move(bytes)};
}

Dims dims_of(const Value& input) { return input.fact.is_static() ? input.fact.shape->dims() : Dims{3}; }

}  // namespace

std::span<const Style> styles() {
  using enum Style::Spread;
  static constexpr Style all[] = {
      {.name = "normal"},
      {.name = "uniform", .spread = uniform, .mask_share = 1},
      {.name = "wide", .scale = 3, .mask_share = 0.8, .negative_indices = true},
      {.name = "low", .scale = 0.7, .shift = -3, .mask_share = 0},
      {.name = "tied", .spread = halves, .scale = 1.5},
      {.name = "high", .scale = 0.7, .shift = 3, .mask_share = 1, .negative_indices = true},
      {.name = "narrow", .scale = 0.05, .mask_share = 0.1},
      {.name = "very wide", .scale = 30},
      {.name = "unguarded", .scale = 2, .negative_indices = true, .in_domain = false},
      {.name = "sparse", .spread = halves, .scale = 0.25, .mask_share = 0.2},
      {.name = "normal", .scale = 2, .mask_share = 0.3},
      {.name = "zero", .spread = halves, .scale = 0, .mask_share = 0},
  };
  return all;
}

InputGenerator::InputGenerator(const Model& model, const InputShapes& shapes,
                               const std::map<std::string, Range>& ranges)
    : model_(model.clone()) {
  const std::vector<Value*>& inputs = model_.graph->inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto dims = shapes.find(model_.inputs[i].name);
    if (dims != shapes.end()) inputs[i]->fact.shape = Shape(dims->second);
  }
  forget(*model_.graph);
  refusal_ = infer_what_can_be(*model_.graph);
  auto found = find_needs(*model_.graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = model_.inputs[i].name;
    Needs& needs = needs_.emplace_back(found[inputs[i]]);
    if (is_integer(inputs[i]->fact.type) && lowercase(name).ends_with("mask")) needs.all.is_mask = true;
    if (const auto promised = ranges.find(name); promised != ranges.end()) {
      Need first{.valid = promised->second};
      first.add(needs.all);
      needs.all = first;
    }
  }
}

NamedTensors InputGenerator::draw(const Style& style, uint64_t seed, int restraint) const {
  Random random(seed);
  const std::vector<Value*>& inputs = model_.graph->inputs();
  std::vector<std::vector<double>> values(inputs.size());
  CoordinateGroups groups;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type type = inputs[i]->fact.type;
    if (is_numeric(type)) fill(values[i], dims_of(*inputs[i]), type, needs_[i], style, restraint, random, groups);
  }
  for (const auto& [node, coordinates] : groups) make_distinct(coordinates, random);

  NamedTensors tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Fact& fact = inputs[i]->fact;
    const std::string& name = model_.inputs[i].name;
    if (fact.type == Type::unknown) continue;
    const Dims dims = dims_of(*inputs[i]);
    const Tensor tensor = is_numeric(fact.type) ? Tensor::from_doubles(fact.type, dims, values[i])
                                                : of_other_type(fact.type, dims, random);
    if (fact.container == Container::sequence) tensors[name + "[0]"] = tensors[name + "[1]"] = tensor;
    if (fact.container != Container::sequence) tensors[name] = tensor;
  }
  return tensors;
}

NamedTensors InputGenerator::vary(const NamedTensors& sample, double noise, uint64_t seed) const {
  Random random(seed);
  NamedTensors varied = sample;
  for (size_t i = 0; i < needs_.size(); ++i) {
    const Need& need = needs_[i].all;
    const auto found = varied.find(model_.inputs[i].name);
    if (found == varied.end() || !is_float(found->second.type()) || !is_numeric(found->second.type())) continue;
    if (need.is_mask || need.valid.whole || need.contents || need.distinct_for != nullptr) continue;
    std::vector<double> values = found->second.doubles();
    const auto columns = needs_[i].columns;
    const int64_t width = found->second.rank() > 0 ? found->second.dims().back() : 1;
    for (int64_t at = 0; at < std::ssize(values); ++at) {
      if (!columns.empty() && columns.contains(at % width) && columns.at(at % width).valid.whole) continue;
      const double moved = values[at] * (1 + noise * random.normal());
      if (need.valid.contains(moved)) values[at] = moved;
    }
    found->second = Tensor::from_doubles(found->second.type(), found->second.dims(), values);
  }
  return varied;
}

NamedTensors InputGenerator::sprinkle(NamedTensors inputs, const std::map<std::string, std::vector<double>>& values,
                                      double share, uint64_t seed) const {
  Random random(seed);
  for (size_t i = 0; i < needs_.size(); ++i) {
    const Need& need = needs_[i].all;
    const auto given = inputs.find(model_.inputs[i].name);
    if (given == inputs.end() || !values.contains(given->first) || !is_numeric(given->second.type())) continue;
    if (need.is_mask || need.contents || need.distinct_for != nullptr || !needs_[i].columns.empty()) continue;
    const Type type = given->second.type();
    std::vector<double> choices = values.at(given->first);
    std::erase_if(choices, [&](double value) {
      if (!need.valid.contains(value) || !need.domain.contains(value)) return true;
      if (!is_float(type)) return !Range::of(type).meet(Range::of(Type::i32)).contains(value);
      return std::isfinite(Tensor::filled(type, {}, value).double_at(0)) != std::isfinite(value);
    });
    if (choices.empty()) continue;
    std::vector<double> elements = given->second.doubles();
    for (double& element : elements) {
      if (random.unit() < share) element = choices[random.below(std::ssize(choices))];
    }
    given->second = Tensor::from_doubles(type, given->second.dims(), elements);
  }
  return inputs;
}

bool InputGenerator::has_masks_or_indices() const {
  const auto is_boolean = [](const Value* input) { return input->fact.type == Type::boolean; };
  const auto selects = [](const Needs& needs) {
    return needs.all.is_mask || needs.all.is_index || !needs.columns.empty();
  };
  return std::ranges::any_of(model_.graph->inputs(), is_boolean) || std::ranges::any_of(needs_, selects);
}

double InputGenerator::work() const {
  double total = 0;
  for (const Node* node : model_.graph->all_nodes()) total += work_of(*node);
  return total;
}

NamedTensors completed(NamedTensors sample, const Model& model, InputShapes fixed,
                       const std::map<std::string, Range>& ranges) {
  bool is_complete = true;
  for (const Port& port : model.inputs) {
    const auto given = sample.find(port.name);
    if (given != sample.end()) fixed[port.name] = conformed(given->second, port.declared).dims();
    is_complete = is_complete && (given != sample.end() || sample.contains(port.name + "[0]"));
  }
  if (!is_complete) sample.merge(InputGenerator(model, size_choices(model, fixed)[0], ranges).draw(styles()[0], 0));
  return sample;
}

std::vector<NamedTensors> accepted_inputs(const Model& model, const Session& session, const InputShapes& fixed,
                                          int count, uint64_t seed) {
  std::vector<NamedTensors> finite, not_finite;
  for (const InputShapes& shapes : size_choices(model, fixed)) {
    const InputGenerator generator(model, shapes);
    for (int restraint = 0; restraint <= most_restraint && finite.empty(); ++restraint) {
      for (int attempt = 0; attempt < count + 1 && std::ssize(finite) < count; ++attempt) {
        NamedTensors inputs = generator.draw(styles()[attempt % 2], hash_combine(seed, attempt), restraint);
        try {
          (share_of_nan(session.run(inputs, {std::chrono::seconds(120)})) == 0 ? finite : not_finite)
              .push_back(std::move(inputs));
        } catch (const ReferenceExhausted&) {
          return finite;
        } catch (const ReferenceError&) {
          break;
        }
      }
    }
    if (!finite.empty() || !not_finite.empty()) break;
  }
  not_finite.resize(std::min<size_t>(not_finite.size(), count));
  return finite.empty() ? not_finite : finite;
}

}  // namespace onnxfit
