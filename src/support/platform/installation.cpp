#include "support/platform/installation.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include "support/error.hpp"

namespace onnxfit {
namespace {

/// The program or the library that holds this code.
Path own_file() {
  Dl_info ignored;
  link_map* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_file), &ignored, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  return std::filesystem::canonical(*module->l_name != '\0' ? module->l_name : "/proc/self/exe");
}

}  // namespace

const Path& installation_folder() {
  static const Path folder = own_file().parent_path().parent_path();
  return folder;
}

void* plugin_function(const std::string& plugin, const char* name) {
  void* library = dlopen((installation_folder() / "lib" / plugin).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (void* function = library != nullptr ? dlsym(library, name) : nullptr) return function;
  throw Error(fmt::format("a part of onnxfit does not load: {}", dlerror()), "build or install onnxfit again");
}

}  // namespace onnxfit
