// Bounds on what a model is fed and on what it stores, from which value ranges follow.
#pragma once

#include "target/target.hpp"

namespace onnxfit {

/// Bounds the int64 inputs to int32, if the target refuses a node or a port that has such a tensor. Whether it did.
bool assume_inputs_fit_int32(Model& model, const Target& target);

/// Whether it is an input that is only looked up in tables, and that has no lower bound.
bool is_open_index(const Value& input);

/// Rules out negative values for those inputs, if the target misreads them and cannot compute on an integer input.
/// Whether it did.
bool assume_indices_not_negative(Model& model, const Target& target);

/// Bounds the integer inputs that the target takes only as floats to what a float holds exactly. Whether there are any.
bool assume_inputs_fit_float(Model& model, const Target& target);

/// Rules out infinities and NaN for the float inputs, but for those that the model tests for them. Whether any changed.
bool assume_finite_inputs(Model& model);

/// Reads the range of each weight, which inference leaves unread, if the inputs are bounded so that it can be of use.
void bound_weights(Model& model);

}  // namespace onnxfit
