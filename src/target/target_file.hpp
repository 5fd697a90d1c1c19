#pragma once

#include "target/entry.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// `base` with what the file says laid over it. The caller has dealt with `extends`.
Target overlay(Target base, const Entry& file);

}  // namespace onnxfit
