// What the rules of inference are written with.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/infer.hpp"

namespace onnxfit::ops {

/// Ends a rule that has learnt all it can.
struct NotKnown {};

/// Tensors with more elements than this have no `contents`.
inline constexpr int64_t most_contents = 128;

/// A vector of which only the length, and maybe some elements, are known.
using Elements = std::vector<std::optional<Expr>>;

/// One node's inference. Each result starts with the type of input 0 and nothing else.
class Inference {
 public:
  Inference(Node& inferred, Demands* demands);

  Node& node;
  std::vector<Fact> results;

  // Operands. Asking for an unknown rank or constant throws NotKnown; for one that cannot be, ShapeError.
  bool has(size_t input) const { return node.input(input) != nullptr; }
  size_t input_count() const { return node.inputs().size(); }
  const Fact& fact(size_t input) const;
  Type type(size_t input) const { return fact(input).type; }
  const Shape& shape(size_t input) const;
  const Shape& shape(size_t input, int64_t rank) const;
  const Shape& shape_from_rank(size_t input, int64_t lowest_rank) const;
  int64_t rank(size_t input) const { return shape(input).rank(); }
  /// `axis` may be negative.
  const Expr& size(size_t input, int64_t axis) const;
  Range range(size_t input) const;
  bool is_constant(size_t input) const { return has(input) && fact(input).constant; }
  Dims ints(size_t input) const;
  Elements elements(size_t input) const;
  /// The value of an operand with one element.
  std::optional<Expr> element(size_t input) const;
  /// An operand that holds sizes, with a new symbol for each that is not known.
  Shape sizes(size_t input);
  Expr one_size(size_t input);

  int64_t attr(std::string_view name, int64_t fallback) const { return node.attr<int64_t>(name, fallback); }
  int64_t attr(std::string_view name) const { return node.attr<int64_t>(name); }
  int64_t positive_attr(std::string_view name) const;
  Type type_attr(std::string_view name, Type fallback) const;
  std::string text_attr(std::string_view name, const char* fallback) const;
  /// `length` numbers, each `fallback` if the attribute is absent.
  Dims list_attr(std::string_view name, int64_t length, int64_t fallback) const;
  /// Counted from the front.
  int64_t axis(int64_t axis, int64_t rank) const;
  Dims axes(Dims axes, int64_t rank) const;

  // Results. Those that the node does not have are ignored.
  void set_type(Type type, size_t output = 0);
  void set_shape(Shape shape, size_t output = 0);
  void set_contents(std::vector<Expr> contents, size_t output = 0);
  /// `range` bounds the true values; this allows for the type's rounding and overflow.
  void set_range(Range range, size_t output = 0);
  void set(Fact fact, size_t output = 0);
  const Shape& result_shape(size_t output = 0) const;

  // Sizes that have no formula.
  Expr data_size(const std::optional<Expr>& bound = std::nullopt) { return mint(Source::data, bound); }
  /// One that follows from the values of an operand, which may or may not vary with the model's data.
  Expr size_from(size_t input, const std::optional<Expr>& bound = std::nullopt);
  Shape shape_from(size_t input, int64_t rank, const std::optional<Expr>& bound = std::nullopt);
  Expr mint(Source source, const std::optional<Expr>& bound);
  bool has_minted(const Expr& size) const;

  // Demands. `operand` is the input that `wanted` comes from.
  /// Gives whichever of the two says more.
  Expr need_equal(const Expr& found, const Expr& wanted, std::string_view what, int operand = -1);
  void need_at_most(const Expr& found, const Expr& wanted, std::string_view what, int operand = -1);
  void need_at_least(const Expr& found, const Expr& wanted, std::string_view what, int operand = -1);
  /// Gives the quotient.
  Expr need_multiple(const Expr& found, const Expr& wanted, std::string_view what, int operand = -1);
  Shape broadcast(const Shape& found, const Shape& wanted, int operand);
  void require(bool condition, std::string_view otherwise) const;
  [[noreturn]] void fail(std::string_view cause) const;
  Demands* demands() const { return demands_; }

 private:
  void demand(Demand demand, bool can_never_hold);

  Demands* demands_;
  std::vector<Expr> minted_;
};

/// What holds for a value that is one of the two.
Fact either(Inference& c, const Fact& a, const Fact& b, Source source);

/// Whether a value may change while the sizes of the model's inputs stay the same.
bool varies_with_data(const Value& value);

/// 1 where a < b, else 0.
Expr is_less(const Expr& a, const Expr& b);

/// The values of an expression over sizes.
Range range_of(const Expr& expr);
/// Those of a size of which nothing is known.
inline constexpr Range any_size{0, Expr::largest_size, true};
/// 0 to size - 1, for positions that a node finds in the data. They are taken to fit int32, in which padding holds
/// them.
Range positions_in(const Expr& size);

// Rules that several families share.
void same_shape(Inference& c);
void broadcast_shape(Inference& c);
template <Type type>
void gives(Inference& c) {
  c.set_type(type);
}
template <size_t input>
void type_of_input(Inference& c) {
  c.set_type(c.type(input));
}

}  // namespace onnxfit::ops
