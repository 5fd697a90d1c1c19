// What contents rules are written with. They give the elements of small tensors that are computed from sizes.
#pragma once

#include <functional>

#include "ops/parts/inference.hpp"

namespace onnxfit::ops {

using Contents = std::vector<Expr>;

/// Most nodes have nothing to do with sizes, and leave by this test.
bool works_on_sizes(const Inference& c);
/// Sets them unless the type would round or wrap one.
void set_if_exact(Inference& c, Contents contents);
/// Those of each operand, broadcast to the result.
std::optional<std::vector<Contents>> broadcast_operands(const Inference& c);

/// 1 where they are equal, else 0.
Expr is_equal(const Expr& a, const Expr& b);
/// Integer division as ONNX has it, towards zero.
Expr truncated(const Expr& a, const Expr& b);

/// A number as sizes divided by sizes, which is how exporters scale one: floor(float(height) * 0.5).
struct Fraction {
  Expr above, below = 1;
};
/// The elements of a small tensor, where float arithmetic gives these fractions closely enough to round them alike.
std::optional<std::vector<Fraction>> fractions_of(const Value& value);
std::optional<Fraction> fraction_of(double number);

// Rules that several families share.
void combine_contents(Inference& c, const std::function<Expr(const Expr&, const Expr&)>& step);
void contents_by_formula(Inference& c);
/// For an operator that ends a detour through floats. `divide` is null if it does not round.
void round_contents(Inference& c, Expr (*divide)(const Expr&, const Expr&));
/// Runs the operator's own kernel on tickets, one for each element, and sees where they end up.
void moved_contents(Inference& c);

}  // namespace onnxfit::ops
