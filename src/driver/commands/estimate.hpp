#pragma once

#include "driver/split/partition.hpp"
#include "onnxfit/check.hpp"
#include "runtime/compilers/compiler.hpp"

namespace onnxfit {

/// Of the fitted model if it is whole, and else of a split. With a compiler, a whole one gets its figures too.
std::optional<Estimate> estimate(const SourceModel& source, const Target& target, const Fit& fit,
                                 Compiler* compiler = nullptr);

}  // namespace onnxfit
