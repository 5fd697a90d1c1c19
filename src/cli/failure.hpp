#pragma once

#include <exception>
#include <span>
#include <string>

#include "cli/command.hpp"

namespace onnxfit {

/// Tells the user what has gone wrong, and gives the exit code for it. `arguments` are those of the command line.
int report_failure(const std::exception_ptr& failure, const Console& console,
                   std::span<const std::string> arguments = {});

}  // namespace onnxfit
