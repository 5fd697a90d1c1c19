#include "runtime/compilers/recipes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/compilers/embedded.hpp"
#include "runtime/compilers/messages.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view cpu_plugin = "the same release's CPU plugin";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Stands beside an environment until it is complete.
Path unfinished_mark(const Recipe& recipe) { return prefix_of(recipe) += ".unfinished"; }

}  // namespace

const std::vector<Recipe>& recipes() {
  // OpenVINO's packages are installed without their dependencies where one of those is its telemetry.
  static const std::vector<Recipe> all = {
      {.name = "myriad-2021.4",
       .description = "OpenVINO 2021.4.2 with its MYRIAD plugin",
       .megabytes = 450,
       .conda = "python=3.8 libusb libfaketime",
       .pip = "openvino==2021.4.2",
       .worker = "for_openvino.myriad_2021",
       .preload = "openvino.inference_engine",
       .extension = ".blob",
       .runs_on = cpu_plugin,
       .needs_library_path = true,
       .waits_for_device = true},
      {.name = "myriad-mo-2021.4",
       .description = "OpenVINO 2021.4.2 with Model Optimizer and its MYRIAD plugin",
       .megabytes = 550,
       .conda = "python=3.8 libusb libfaketime setuptools<70",
       .pip = "openvino==2021.4.2 onnx==1.10.2 protobuf==3.20.3 networkx==2.5.1 defusedxml requests",
       .pip_alone = "openvino-dev==2021.4.2",
       .worker = "for_openvino.myriad_2021_after_optimizer",
       .preload = "openvino.inference_engine",
       .extension = ".blob",
       .runs_on = cpu_plugin,
       .needs_library_path = true,
       .waits_for_device = true},
      {.name = "myriad-2022.1",
       .description = "OpenVINO 2022.1 with its MYRIAD plugin",
       .megabytes = 550,
       .conda = "python=3.8 libusb setuptools<70",
       .pip = "openvino==2022.1.0",
       .pip_alone = "onnxruntime-openvino==1.11.0",
       .worker = "for_openvino.myriad_2022",
       .preload = "numpy",
       .extension = ".blob",
       .runs_on = cpu_plugin,
       .needs_library_path = true},
      {.name = "openvino-2021.3",
       .description = "OpenVINO 2021.3",
       .megabytes = 400,
       .conda = "python=3.8",
       .pip = "openvino==2021.3.0",
       .worker = "for_openvino.cpu_2021",
       .preload = "openvino.inference_engine",
       .runs_on = "itself",
       .needs_library_path = true},
      {.name = "openvino-2026",
       .description = "OpenVINO 2026.5.1",
       .megabytes = 500,
       .conda = "python=3.11",
       .pip = "numpy",
       .pip_alone = "openvino==2026.5.1",
       .worker = "for_openvino.cpu",
       .preload = "openvino",
       .runs_on = "itself"},
      {.name = "ort-openvino",
       .description = "ONNX Runtime 1.24.1 with its OpenVINO provider",
       .megabytes = 650,
       .conda = "python=3.11",
       .pip = "onnxruntime-openvino==1.24.1",
       .worker = "for_onnxruntime.openvino_provider",
       .preload = "onnxruntime",
       .runs_on = "itself"},
      {.name = "tensorrt-rtx",
       .description = "TensorRT for RTX 1.7.1",
       .megabytes = 550,
       .conda = "python=3.11",
       .pip = "tensorrt-rtx-cu13==1.7.1.116 numpy",
       .worker = "for_tensorrt.build_engine",
       .preload = "tensorrt_rtx",
       .extension = ".engine"},
      {.name = "qnn-htp",
       .description = "Qualcomm's HTP compiler, through onnxruntime-qnn 2.7.0",
       .megabytes = 750,
       .conda = "python=3.11",
       .pip = "onnxruntime==1.32.0 onnxruntime-qnn==2.7.0",
       .worker = "for_onnxruntime.qnn_provider",
       .preload = "onnxruntime",
       .extension = ".ctx.onnx"},
      {.name = "rknn-rk3588",
       .description = "rknn-toolkit2 2.5.0",
       .megabytes = 2100,
       .conda = "python=3.11 pytorch=2.4=cpu* numpy=1.26 setuptools<80",
       .pip = "numpy==1.26.4 onnx==1.18.0 onnxruntime==1.26.0 protobuf==4.25.4 opencv-python-headless==4.11.0.86 "
              "fast-histogram psutil ruamel.yaml scipy tqdm",
       .pip_alone = "rknn-toolkit2==2.5.0",
       .worker = "for_rknn.build",
       .preload = "rknn.api",
       .extension = ".rknn"},
      {.name = "opencv-4",
       .description = "OpenCV 4.14",
       .megabytes = 550,
       .conda = "python=3.11",
       .pip = "opencv-python-headless==4.14.0.94",
       .worker = "for_opencv.load",
       .preload = "cv2",
       .runs_on = "itself"},
  };
  return all;
}

const Recipe* recipe_named(std::string_view name) {
  const auto found = std::ranges::find(recipes(), name, &Recipe::name);
  return found != recipes().end() ? &*found : nullptr;
}

std::set<std::string_view> compiled_extensions() {
  std::set extensions = {command_extension};
  for (const Recipe& recipe : recipes()) extensions.insert(recipe.extension);
  extensions.erase("");
  return extensions;
}

Path cache_folder() {
  if (const Path cache = variable("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "onnxfit";
  if (variable("HOME").empty()) throw Error("there is no folder for onnxfit's cache", "set HOME or XDG_CACHE_HOME");
  return Path(variable("HOME")) / ".cache" / "onnxfit";
}

Path prefix_of(const Recipe& recipe) {
  const Path chosen = variable("ONNXFIT_COMPILERS");
  return (chosen.empty() ? cache_folder() / "compilers" : absolute(chosen)) / recipe.name;
}

bool is_installed(const Recipe& recipe) {
  std::error_code unreadable;
  return exists(prefix_of(recipe) / "bin/python", unreadable) && !exists(unfinished_mark(recipe), unreadable);
}

void install(const Recipe& recipe, bool quiet) {
  const TemporaryFolder scripts;
  unpack_workers(scripts.path());
  const auto option = [](std::string_view name, const auto& value) { return fmt::format("--{}={}", name, value); };
  const Path log = quiet ? scripts / "log.txt" : Path();
  const Process installer(
      {.words = {"python3", "-B", scripts / "install.py", option("prefix", prefix_of(recipe).string()),
                 option("mark", unfinished_mark(recipe).string()), option("cache", cache_folder().string()),
                 option("conda", recipe.conda), option("pip", recipe.pip), option("pip-alone", recipe.pip_alone)},
       .log = log});
  if (!installer.wait()->succeeded()) {
    const std::string cause = quiet ? complaint_in(read_log(log)) : "the cause is above";
    throw Error(fmt::format("{} could not be installed: {}", recipe.description, cause),
                "run the command again once that is mended, or give --compiler a Python that has the vendor's package");
  }
}

void unpack_workers(const Path& folder) {
  for (const EmbeddedFile& file : compiler_files()) {
    if (file.name.ends_with(".py")) write_file(folder / file.name, file.text);
  }
}

std::map<std::string, std::string> environment_for(const Recipe& recipe, const Path& prefix) {
  std::map<std::string, std::string> variables;
  if (prefix == prefix_of(recipe)) variables.insert({{"PYTHONPATH", ""}, {"PYTHONNOUSERSITE", "1"}});
  if (recipe.needs_library_path) {
    const std::string others = variable("LD_LIBRARY_PATH");
    variables["LD_LIBRARY_PATH"] = (prefix / "lib").string() + (others.empty() ? "" : ":" + others);
  }
  // A fast clock cuts the wait short.
  if (const Path clock = prefix / "lib/faketime/libfaketimeMT.so.1"; recipe.waits_for_device && exists(clock)) {
    variables.insert({{"LD_PRELOAD", clock}, {"FAKETIME", "+0 x200"}});
  }
  return variables;
}

void turn_off_telemetry(Invocation& command, const Path& scratch) {
  command.environment["ORT_DISABLE_TELEMETRY"] = "1";
  // OpenVINO has no such switch, but it does without its telemetry package if that cannot be imported.
  const Path shadow = absolute(scratch) / "no_telemetry";
  create_directory(shadow);
  write_file(shadow / "openvino_telemetry.py", "raise ImportError('onnxfit turns telemetry off')\n");
  std::string& search_path = command.environment.try_emplace("PYTHONPATH", variable("PYTHONPATH")).first->second;
  search_path = shadow.string() + (search_path.empty() ? "" : ":" + search_path);
}

}  // namespace onnxfit
