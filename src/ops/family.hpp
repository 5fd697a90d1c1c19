// What a family of operators is written with. docs/internals/adding-an-operator.md has an example.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/definition.hpp"
#include "ops/parts/axis_sheet.hpp"
#include "ops/parts/contents.hpp"
#include "ops/parts/domains.hpp"
#include "ops/parts/history.hpp"
#include "ops/parts/kernels.hpp"
#include "ops/parts/ranges.hpp"

namespace onnxfit::ops {

using enum Trait;
using Role = OperandRole;
using Definitions = std::vector<OpDefinition>;

// These fill in the parts that follow from the kind of operator, where the entry does not give them.
/// Broadcasts its operands. Its formula gives its kernel and its contents rule.
OpDefinition elementwise_op(OpDefinition op);
/// Each element of its result is one of its first operand's.
OpDefinition moving_op(OpDefinition op);

// Parts that other families borrow.
Shape matmul_shape(Inference& c, const Shape& a, const Shape& b, int operand);
double matmul_multiply_adds(const Node& node);
double attention_multiply_adds(const Node& node);
void convolution_shape(Inference& c, size_t weights, size_t bias);
void pool_shape(Inference& c);
void global_pool_shape(Inference& c);

/// For estimates of work. The elements from an axis on, with a typical size for each open axis.
double typical_count(const Value* value, size_t first_axis = 0);
double typical_last_size(const Value* value);

}  // namespace onnxfit::ops
