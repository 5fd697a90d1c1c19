#pragma once

#include <exception>

#include "cli/command.hpp"

namespace onnxfit {

/// Tells the user what has gone wrong, and gives the exit code for it.
int report_failure(const std::exception_ptr& failure, const Console& console);

}  // namespace onnxfit
