#include "reference/runtime.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <functional>
#include <mutex>
#include <thread>

#include "support/text.hpp"

namespace onnxfit {
namespace {

/// Below this, starting threads costs more than they save.
constexpr size_t bytes_worth_threads = size_t{4} << 20;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

const OrtApi* open_library() {
#ifdef __APPLE__
  constexpr const char* file = "libonnxruntime.dylib";
#else
  constexpr const char* file = "libonnxruntime.so.1";
#endif
  void* library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) throw ReferenceError(fmt::format("ONNX Runtime could not be loaded: {}", dlerror()));
  const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  const OrtApi* functions = base != nullptr ? base()->GetApi(ORT_API_VERSION) : nullptr;
  if (functions == nullptr) throw ReferenceError(fmt::format("{} is older than 1.{}", file, ORT_API_VERSION));
  return functions;
}

const OrtApi& api() {
  static const OrtApi* const functions = open_library();
  return *functions;
}

/// "... failed:/src/core/x.cc:12 void onnxruntime::f(int) axis < rank was false. Bad axis" -> "... failed: axis < ..."
std::string without_source_places(std::string message) {
  for (size_t at = 0; (at = message.find(" onnxruntime::", at)) != std::string::npos; ++at) {
    const size_t file = std::min(message.rfind(".cc:", at), message.rfind(".h:", at));
    if (file == std::string::npos) continue;
    const size_t word = message.rfind(' ', file), begin = message.find('/', word == std::string::npos ? 0 : word);
    const size_t end = message.find(") ", at);
    if (begin > file || end == std::string::npos) continue;
    message.erase(begin, end + 1 - begin);
    at = begin;
  }
  std::ranges::replace(message, '\n', ' ');
  return std::string(trimmed(message));
}

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api().ReleaseStatus);
  throw ReferenceError(without_source_places(api().GetErrorMessage(status)));
}

/// Calls a function of the API that returns its result through its last parameter.
template <class T, class Function, class... Arguments>
T call(Function function, Arguments... arguments) {
  T result{};
  check(function(arguments..., &result));
  return result;
}

OrtEnv* environment() {
  static OrtEnv* const shared = [] {
    const OrtLoggingFunction silent = [](void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {};
    auto* made = call<OrtEnv*>(api().CreateEnvWithCustomLogger, silent, nullptr, ORT_LOGGING_LEVEL_FATAL, "onnxfit");
    check(api().DisableTelemetryEvents(made));
    return made;
  }();
  return shared;
}

OrtAllocator* allocator() { return call<OrtAllocator*>(api().GetAllocatorWithDefaultOptions); }

Owned<OrtSessionOptions> options_for(size_t model_bytes) {
  Owned<OrtSessionOptions> options(call<OrtSessionOptions*>(api().CreateSessionOptions), api().ReleaseSessionOptions);
  check(api().SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
  check(api().SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  const int cores = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
  check(api().SetIntraOpNumThreads(options.get(), model_bytes < bytes_worth_threads ? 1 : cores));
  check(api().AddSessionConfigEntry(options.get(), "session.intra_op.allow_spinning", "0"));
  check(api().DisableCpuMemArena(options.get()));
  check(api().DisableMemPattern(options.get()));
  return options;
}

Owned<OrtValue> own(OrtValue* value) { return {value, api().ReleaseValue}; }

Owned<OrtValue> to_runtime(const Tensor& tensor) {
  auto value = own(call<OrtValue*>(api().CreateTensorAsOrtValue, allocator(), tensor.dims().data(),
                                   tensor.dims().size(), static_cast<ONNXTensorElementDataType>(tensor.type())));
  if (tensor.type() == Type::string) {
    const std::vector<std::string> words = tensor.strings();
    for (size_t i = 0; i < words.size(); ++i) check(api().FillStringTensorElement(value.get(), words[i].c_str(), i));
  } else if (const Bytes bytes = tensor.bytes(); !bytes.empty()) {
    std::memcpy(call<void*>(api().GetTensorMutableData, value.get()), bytes.data(), bytes.size());
  }
  return value;
}

std::string member_name(std::string_view name, size_t position) { return fmt::format("{}[{}]", name, position); }

/// Null if `inputs` has nothing for it.
Owned<OrtValue> gather_input(const std::string& name, const NamedTensors& inputs) {
  if (const auto found = inputs.find(name); found != inputs.end()) return to_runtime(found->second);
  std::vector<Owned<OrtValue>> members;
  std::vector<const OrtValue*> pointers;
  while (inputs.contains(member_name(name, members.size()))) {
    members.push_back(to_runtime(inputs.at(member_name(name, members.size()))));
    pointers.push_back(members.back().get());
  }
  if (members.empty()) return own(nullptr);
  return own(call<OrtValue*>(api().CreateValue, pointers.data(), pointers.size(), ONNX_TYPE_SEQUENCE));
}

Tensor from_runtime(OrtValue* value) {
  const Owned<OrtTensorTypeAndShapeInfo> info(call<OrtTensorTypeAndShapeInfo*>(api().GetTensorTypeAndShape, value),
                                              api().ReleaseTensorTypeAndShapeInfo);
  const Type type = type_numbered(call<ONNXTensorElementDataType>(api().GetTensorElementType, info.get()));
  Dims dims(call<size_t>(api().GetDimensionsCount, info.get()));
  check(api().GetDimensions(info.get(), dims.data(), dims.size()));
  if (type == Type::string) {
    std::vector<std::string> words(element_count(dims));
    for (size_t i = 0; i < words.size(); ++i) {
      words[i].resize(call<size_t>(api().GetStringTensorElementLength, value, i));
      check(api().GetStringTensorElement(value, words[i].size(), i, words[i].data()));
    }
    return Tensor::from_strings(dims, words);
  }
  const size_t size = byte_count(type, element_count(dims));
  const std::shared_ptr<std::byte[]> copy(new std::byte[size]);
  if (size != 0) std::memcpy(copy.get(), call<void*>(api().GetTensorMutableData, value), size);
  return {type, dims, Bytes(copy.get(), size), copy};
}

void collect_output(const std::string& name, OrtValue* value, NamedTensors& outputs) {
  if (value == nullptr || call<int>(api().HasValue, value) == 0) return;
  if (call<int>(api().IsTensor, value) != 0) {
    outputs[name] = from_runtime(value);
    return;
  }
  const auto count = call<size_t>(api().GetValueCount, value);
  for (size_t i = 0; i < count; ++i) {
    const auto member = own(call<OrtValue*>(api().GetValue, value, static_cast<int>(i), allocator()));
    collect_output(member_name(name, i), member.get(), outputs);
  }
}

// ONNX Runtime divides integers unchecked, and on x86 a zero divisor raises SIGFPE. Generated inputs can bring that
// about in a sound model, so the signal abandons the run instead of ending the process.
thread_local sigjmp_buf* division_trap = nullptr;

void on_division_fault(int signal_number) {
  if (division_trap != nullptr) siglongjmp(*division_trap, 1);
  std::signal(signal_number, SIG_DFL);
}

OrtStatus* trapping_division(const std::function<OrtStatus*()>& run) {
  [[maybe_unused]] static const auto previous = std::signal(SIGFPE, on_division_fault);
  sigjmp_buf trap;
  if (sigsetjmp(trap, 1) != 0) {
    division_trap = nullptr;
    return api().CreateStatus(ORT_FAIL, "an integer was divided by zero");
  }
  division_trap = &trap;
  OrtStatus* status = run();
  division_trap = nullptr;
  return status;
}

/// Tells the run to stop after `limit`, unless it is destroyed first.
std::jthread watchdog(OrtRunOptions* options, std::chrono::seconds limit) {
  return std::jthread([options, limit](const std::stop_token& finished) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, finished, limit, [] { return false; });
    if (!finished.stop_requested()) api().ReleaseStatus(api().RunOptionsSetTerminate(options));
  });
}

}  // namespace

LoadedModel::LoadedModel(const Path& path) {
  std::error_code unreadable;
  const auto options = options_for(std::filesystem::file_size(path, unreadable));
  session_.reset(call<OrtSession*>(api().CreateSession, environment(), path.c_str(), options.get()),
                 api().ReleaseSession);
  read_signature();
}

LoadedModel::LoadedModel(Bytes encoded, const Path& folder) {
  const auto options = options_for(encoded.size());
  if (!folder.empty()) {
    check(api().AddSessionConfigEntry(options.get(), "session.model_external_initializers_file_folder_path",
                                      folder.c_str()));
  }
  session_.reset(
      call<OrtSession*>(api().CreateSessionFromArray, environment(), encoded.data(), encoded.size(), options.get()),
      api().ReleaseSession);
  read_signature();
}

void LoadedModel::read_signature() {
  const auto name = [&](auto getter, size_t position) {
    char* text = call<char*>(getter, session_.get(), position, allocator());
    std::string copy = text;
    check(api().AllocatorFree(allocator(), text));
    return copy;
  };
  inputs_.resize(call<size_t>(api().SessionGetInputCount, session_.get()));
  outputs_.resize(call<size_t>(api().SessionGetOutputCount, session_.get()));
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = name(api().SessionGetInputName, i);
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = name(api().SessionGetOutputName, i);
}

NamedTensors LoadedModel::run(const NamedTensors& inputs, std::optional<std::chrono::seconds> limit) const {
  std::vector<Owned<OrtValue>> fed;
  std::vector<const OrtValue*> input_values;
  std::vector<const char*> input_names, output_names;
  for (const std::string& name : inputs_) {
    if (!fed.emplace_back(gather_input(name, inputs))) continue;
    input_names.push_back(name.c_str());
    input_values.push_back(fed.back().get());
  }
  for (const std::string& name : outputs_) output_names.push_back(name.c_str());

  const Owned<OrtRunOptions> options(call<OrtRunOptions*>(api().CreateRunOptions), api().ReleaseRunOptions);
  const std::jthread timer = limit ? watchdog(options.get(), *limit) : std::jthread();
  std::vector<OrtValue*> results(outputs_.size());
  check(trapping_division([&] {
    return api().Run(session_.get(), options.get(), input_names.data(), input_values.data(), input_values.size(),
                     output_names.data(), output_names.size(), results.data());
  }));

  NamedTensors outputs;
  for (size_t i = 0; i < results.size(); ++i) collect_output(outputs_[i], own(results[i]).get(), outputs);
  return outputs;
}

}  // namespace onnxfit
