// onnxfit-runtime: ONNX Runtime in a process of its own, so that its crashes, hangs and appetite are not onnxfit's.
// Standard input is a socket, on which it answers the requests of runtime/protocol.hpp.
#include <fmt/format.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <regex>
#include <thread>

#include "runtime/worker/jitter.hpp"
#include "runtime/worker/weights_in_place.hpp"

namespace onnxfit {
namespace {

using protocol::Request;

/// Below this, starting threads costs more than they save.
constexpr size_t bytes_worth_threads = size_t{4} << 20;

Ort::Value to_runtime(const Tensor& tensor) {
  auto value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.dims().data(), tensor.dims().size(),
                                        static_cast<ONNXTensorElementDataType>(tensor.type()));
  if (tensor.type() == Type::string) {
    for (size_t i = 0; const std::string& word : tensor.strings()) value.FillStringTensorElement(word.c_str(), i++);
  } else if (const Bytes bytes = tensor.bytes(); !bytes.empty()) {
    std::memcpy(value.GetTensorMutableRawData(), bytes.data(), bytes.size());
  }
  return value;
}

Tensor from_runtime(Ort::Value value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const Type type = type_numbered(info.GetElementType());
  if (type == Type::string) {
    std::vector<std::string> words(info.GetElementCount());
    for (size_t i = 0; i < words.size(); ++i) words[i] = value.GetStringTensorElement(i);
    return Tensor::from_strings(info.GetShape(), words);
  }
  const Bytes bytes(static_cast<const std::byte*>(value.GetTensorRawData()), byte_count(type, info.GetElementCount()));
  return {type, info.GetShape(), bytes, std::make_shared<Ort::Value>(std::move(value))};
}

std::string member_name(std::string_view name, size_t position) { return fmt::format("{}[{}]", name, position); }

/// Null if `inputs` has nothing for it.
Ort::Value input_named(const std::string& name, const NamedTensors& inputs) {
  if (const auto found = inputs.find(name); found != inputs.end()) return to_runtime(found->second);
  std::vector<Ort::Value> members;
  while (inputs.contains(member_name(name, members.size()))) {
    members.push_back(to_runtime(inputs.at(member_name(name, members.size()))));
  }
  return members.empty() ? Ort::Value(nullptr) : Ort::Value::CreateSequence(members);
}

void add_output(const std::string& name, Ort::Value value, NamedTensors& outputs) {
  if (value == nullptr || !value.HasValue()) return;
  if (value.IsTensor()) {
    outputs[name] = from_runtime(std::move(value));
    return;
  }
  for (size_t i = 0; i < value.GetCount(); ++i) {
    add_output(member_name(name, i), value.GetValue(static_cast<int>(i), Ort::AllocatorWithDefaultOptions()), outputs);
  }
}

NamedTensors run(Ort::Session& session, const NamedTensors& inputs) {
  const std::vector<std::string> input_names = session.GetInputNames(), output_names = session.GetOutputNames();
  std::vector<const char*> fed, wanted;
  std::vector<Ort::Value> values;
  for (const std::string& name : input_names) {
    Ort::Value value = input_named(name, inputs);
    if (value == nullptr) continue;
    fed.push_back(name.c_str());
    values.push_back(std::move(value));
  }
  for (const std::string& name : output_names) wanted.push_back(name.c_str());
  auto results = session.Run(Ort::RunOptions(), fed.data(), values.data(), fed.size(), wanted.data(), wanted.size());
  NamedTensors outputs;
  for (size_t i = 0; i < results.size(); ++i) add_output(output_names[i], std::move(results[i]), outputs);
  return outputs;
}

/// "Load model from /a.onnx failed:/src/x.cc:12 void onnxruntime::f(int) axis < rank was false" -> "axis < rank was
/// false"
std::string without_places(const std::string& message) {
  static const std::regex places(R"(Load model from .* failed:|\S+\.(cc|h):\d+ ([^(]*onnxruntime::[^(]*\(.*?\) )?|\n)");
  constexpr size_t longest = 1000;
  return std::regex_replace(message.substr(0, longest), places, "");
}

class Server {
 public:
  Server() {
    environment_.DisableTelemetryEvents();
    own_operators_.Add(&jitter_operator());
  }

  protocol::Reply answer(const Request& request) {
    try {
      if (request.options.afresh || request.action == Request::Action::unload) sessions_.erase(request.session);
      if (request.action == Request::Action::unload) return {};
      if (!sessions_.contains(request.session)) sessions_.emplace(request.session, load(request.model));
      if (request.action == Request::Action::load) return {};
      start_jitter(request.options);
      return {.outputs = run(sessions_.at(request.session), request.inputs)};
    } catch (const std::exception& error) {
      return {without_places(error.what())};
    }
  }

 private:
  Ort::Session load(const Path& model) {
    const int cores = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
    Ort::SessionOptions options;
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL)
        .SetIntraOpNumThreads(std::filesystem::file_size(model) < bytes_worth_threads ? 1 : cores)
        .AddConfigEntry("session.intra_op.allow_spinning", "0")
        // Packed weights are summed in another order, so a model would not give the same bits as its copy for noise.
        .AddConfigEntry("session.disable_prepacking", "1")
        .DisableCpuMemArena()
        .DisableMemPattern()
        .Add(own_operators_);
    const std::optional<std::string> lean = with_weights_in_place(model);
    if (!lean) return {environment_, model.c_str(), options};
    options.AddConfigEntry("session.model_external_initializers_file_folder_path", model.parent_path().c_str());
    return {environment_, lean->data(), lean->size(), options};
  }

  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "onnxfit"};
  Ort::CustomOpDomain own_operators_{jitter_domain.data()};  // NOLINT(bugprone-suspicious-stringview-data-usage)
  std::map<int64_t, Ort::Session> sessions_;
};

}  // namespace
}  // namespace onnxfit

int main() {
  using namespace onnxfit;
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // if memory runs out, this is the process to end
  std::FILE* replies = fdopen(0, "w");
  Server server;
  for (uint64_t length = 0; std::fread(&length, sizeof length, 1, stdin) == 1;) {
    std::string bytes(length, '\0');
    if (std::fread(bytes.data(), 1, length, stdin) != length) break;
    const Request request = protocol::decode_request(std::move(bytes));
    const protocol::Reply reply = server.answer(request);
    if (request.action == Request::Action::unload) continue;
    protocol::frame(protocol::encode(reply), [&](Bytes piece) { std::fwrite(piece.data(), 1, piece.size(), replies); });
    std::fflush(replies);
  }
  std::_Exit(0);
}
