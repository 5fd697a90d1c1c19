// The parts of onnxfit that lie beside its program or library.
#pragma once

#include <string>

#include "support/files.hpp"

namespace onnxfit {

/// The folder that has bin/, lib/ and share/, wherever it has been moved to.
const Path& installation_folder();

/// A function of a plugin in lib/, which is loaded on first use and stays. Throws Error.
void* plugin_function(const std::string& plugin, const char* name);

}  // namespace onnxfit
