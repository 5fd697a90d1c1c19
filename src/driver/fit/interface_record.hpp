// How a fitted model's inputs and outputs differ from the original's.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "driver/fit/fit.hpp"
#include "onnxfit/cause.hpp"
#include "runtime/interface.hpp"

namespace onnxfit {

/// The inputs and outputs of an inferred model, with the facts that inference found.
Interface interface_of(const Model& model);

/// What a caller of the user's model feeds and gets, once it has been fitted under these assumptions.
Interface interface_of(const SourceModel& source, const std::set<Assumption>& assumptions);

/// Lists the changes and, if there are any, writes the original's interface into the fitted model's metadata.
std::vector<InterfaceChange> record_interface(const SourceModel& source, Fit& fit);

}  // namespace onnxfit
