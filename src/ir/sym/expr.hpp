#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace onnxfit {

/// Why a size is not a number.
enum class Source : uint8_t {
  input,     ///< An open axis of a model input.
  data,      ///< It depends on a tensor's values, as the length of NonZero's result does.
  analysis,  ///< It follows from other sizes, or may, but inference cannot say how.
};

struct Polynomial;  // ir/sym/polynomial.hpp

/// An integer expression over sizes, in one canonical form. Immutable, and a plain number costs no allocation.
class Expr {
 public:
  /// Stands for "no bound" in low() and high(), negated for low().
  static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();

  static constexpr int64_t largest_size = int64_t{1} << 40U;

  Expr(int64_t number = 0) : number_(number) {}
  explicit Expr(std::shared_ptr<const Polynomial> polynomial) : polynomial_(std::move(polynomial)) {}
  /// An open input axis, which may be 0. Equal names give equal expressions.
  static Expr symbol(const std::string& name);
  /// A symbol that equals no other, though the file says that it is `claim`. An input axis goes by the claim's name.
  static Expr claimed(Source source, const Expr& claim);
  /// A symbol that equals no other, from 0 to `bound`.
  static Expr fresh(Source source, const std::optional<Expr>& bound = std::nullopt);

  bool is_number() const { return polynomial_ == nullptr; }
  /// Needs is_number().
  int64_t number() const { return number_; }
  const Polynomial* polynomial() const { return polynomial_.get(); }

  int64_t low() const;
  int64_t high() const;
  /// An equal expression that remembers a bound which its form does not show: `height - 2`, as a size, is at least 0.
  Expr at_least(int64_t low) const;
  /// The same symbol, known to lie in these bounds.
  Expr bounded(int64_t low, int64_t high = unbounded) const;
  /// A bound on its absolute value, as long as the open axes, each counted as 1 or more, multiply to `largest_size` at
  /// most. It tells arithmetic that stays within 64 bits from arithmetic that may wrap.
  double magnitude() const;
  /// What it comes to if the file's claims hold.
  Expr as_claimed() const;
  bool depends_on(Source source) const;
  /// The largest value over all data, in terms of input axes alone.
  std::optional<Expr> bound() const;
  bool mentions(const Expr& symbol) const;
  /// Each distinct symbol in it.
  std::vector<Expr> symbols() const;
  /// Replaces each symbol for which `lookup` has a value.
  Expr substitute(const std::function<std::optional<Expr>(const Expr& symbol)>& lookup) const;
  Expr substitute(const Expr& symbol, const Expr& value) const;
  /// The number that it comes to when each symbol has the value that `lookup` gives for its name. None if one has no
  /// value, or on a division by zero.
  std::optional<int64_t> evaluate(const std::function<std::optional<int64_t>(const std::string& name)>& lookup) const;

  size_t hash() const;
  /// "2*height + 1"; a symbol is its name.
  std::string text() const;

 private:
  int64_t number_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

/// True means equal for all sizes; false means only that the forms differ.
bool operator==(const Expr& a, const Expr& b);
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr floor_mod(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// The size that broadcasting gives two axes: `b` if `a` is 1, else `a`.
Expr broadcast(const Expr& a, const Expr& b);

/// False means "not shown", not "greater".
bool provably_at_most(const Expr& a, const Expr& b);
bool provably_different(const Expr& a, const Expr& b);
/// Wherever size `a` is 0, so is size `b`.
bool provably_empty_with(const Expr& a, const Expr& b);

/// The outermost operation of an expression, for code that computes it with other means.
struct Outermost {
  enum class Kind : uint8_t { number, symbol, sum, product, floor_div, floor_mod, min, max, broadcast };
  Kind kind = Kind::number;
  /// None for a number or a symbol, else two.
  std::vector<Expr> operands;
};
Outermost outermost(const Expr& expr);

inline std::string format_as(const Expr& expr) { return expr.text(); }

/// The sizes of a tensor's axes.
struct Shape : std::vector<Expr> {
  using std::vector<Expr>::vector;
  Shape(const std::vector<int64_t>& dims) : std::vector<Expr>(dims.begin(), dims.end()) {}

  int64_t rank() const { return std::ssize(*this); }
  bool is_static() const;
  /// Needs is_static().
  std::vector<int64_t> dims() const;
  /// The product of the sizes.
  Expr count() const;
  /// Axes `begin` to `end - 1`.
  Shape part(int64_t begin, int64_t end) const;
  /// A copy with another size for one axis.
  Shape with(int64_t axis, const Expr& size) const;
  bool depends_on(Source source) const;
  /// "[1,3,height,width]"
  std::string text() const;
};

/// The axes of `a`, then those of `b`.
Shape joined(const Shape& a, const Shape& b);

}  // namespace onnxfit
