// A random graph, as ONNX text that grows one statement at a time.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/attributes.hpp"
#include "support/rng.hpp"

namespace onnxfit {

struct Variable {
  std::string name;
  Type type = Type::f32;
  Dims dims;

  int64_t rank() const { return std::ssize(dims); }
};
inline std::string_view format_as(const Variable& variable) { return variable.name; }

/// Thrown by a recipe that has nothing to work on, or that drew something invalid.
struct Misfit {};

class Program {
 public:
  /// The opset that its text is written in.
  static constexpr int opset = 21;
  enum class Sizes : uint8_t {
    /// Axes of up to 6, and weights that are written out.
    tiny,
    /// Mostly a batch of one, and axes on both sides of a compiler's tile sizes. Weights go as in a witness.
    lifelike,
  };
  Program(uint64_t seed, Sizes sizes) : rng(seed), sizes_(sizes) {}

  Rng rng;

  Variable input(Type type, const Dims& dims);
  Variable constant(const Tensor& tensor);
  Variable ints(const Dims& values) { return constant(Tensor::list(values)); }
  Variable scalar(Type type, double value) { return constant(Tensor::filled(type, {}, value)); }
  Variable weights(Type type, const Dims& dims);
  /// Adds `call`, such as "Softmax <axis = 1>". Throws Misfit if it is invalid, or its result is large or empty.
  Variable add(const std::string& call, const std::vector<Variable>& operands, int output_count = 1);

  /// The last statement's result at this position.
  Variable last_result(size_t position) const { return lines_.back().results.at(position); }

  /// A computed value or an input, recent ones more often; a new input if none will do.
  Variable pick(std::initializer_list<Type> types, int64_t lowest_rank = 0, int64_t highest_rank = 5);
  /// A value of this type and shape: a computed one if there is one, else an input or a constant.
  Variable some(Type type, const Dims& dims);

  /// Runs a recipe, and undoes what it added if it throws Misfit.
  bool attempt(const std::function<void(Program&)>& recipe);

  /// The results of the statements, in order.
  std::vector<std::string> results() const;
  /// Those that nothing reads.
  std::vector<std::string> loose_ends() const;
  /// The model that computes `outputs`, without what they do not need.
  /// With `is_open`, the first axis of each input is open, and goes by one name for each size that it was drawn at.
  std::string text(const std::vector<std::string>& outputs, bool is_open = false) const;
  /// The sizes that the inputs were drawn at.
  std::map<std::string, Dims> input_sizes() const;

 private:
  struct Line {
    enum class Kind : uint8_t { input, constant, weights, statement } kind;
    std::string text;
    std::vector<Variable> results;
    std::vector<std::string> reads;
    /// Its size depends on the data, so `dims` is only a bound and no other statement may pick it.
    bool is_open = false;
  };
  std::vector<Variable> candidates(const std::function<bool(const Variable&)>& wanted) const;
  std::string next_name(char letter) const;
  Dims any_dims(int64_t rank);

  Sizes sizes_;
  std::vector<Line> lines_;
};

/// "Softmax <axis = 1, keepdims = 0>"
std::string call(std::string_view op, std::initializer_list<Attribute> attributes);

using Step = void (*)(Program&);
/// One operator in any of its forms, with what keeps its operands valid.
Step any_statement(Rng& rng);
/// One that makes an infinity, NaN or a fill, or ranks rows that may be left out.
Step any_special_statement(Rng& rng);
/// A layer of a network, in one of the ways in which exporters write it.
Step any_block(Rng& rng);

}  // namespace onnxfit
