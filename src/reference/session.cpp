#include <algorithm>

#include "onnx_io/onnx_io.hpp"
#include "ops/infer.hpp"
#include "reference/reference.hpp"
#include "reference/runtime.hpp"
#include "reference/stand_in.hpp"

namespace onnxfit {
namespace {

/// Protobuf reads no message past 2 GB.
constexpr size_t most_bytes_in_memory = size_t{1} << 30;
/// Kernels are sometimes missing for the newest forms of an operator only.
constexpr int opsets_to_fall_back_on[] = {reference_opset, 23, 21, 18};

size_t weight_bytes(const Graph& graph) {
  size_t total = 0;
  for (const Value& stored : graph.constants()) total += stored.fact.constant->bytes().size();
  for (const Node& node : graph.nodes()) {
    for (const Subgraph& body : node.subgraphs()) total += weight_bytes(*body.graph);
  }
  return total;
}

std::unique_ptr<LoadedModel> load(const Model& model) {
  if (weight_bytes(*model.graph) < most_bytes_in_memory) {
    return std::make_unique<LoadedModel>(as_bytes(encode_model(model)), Path());
  }
  auto scratch = std::make_unique<TemporaryFolder>();
  save_model(model, *scratch / "model.onnx", {.external_data = true});
  auto loaded = std::make_unique<LoadedModel>(*scratch / "model.onnx");
  loaded->scratch = std::move(scratch);
  return loaded;
}

/// Null if restamping does not help.
std::unique_ptr<LoadedModel> load_restamped(const Model& model, Bytes encoded, const Path& folder) {
  try {
    if (const auto older = restamped(model, encoded)) return std::make_unique<LoadedModel>(as_bytes(*older), folder);
  } catch (const ReferenceError&) {
    return nullptr;
  }
  return nullptr;
}

/// To a caller, a model that onnxfit cannot read or write is one more that does not run.
template <class Function>
Session reporting_as(const ReferenceError& first, Function attempt) {
  try {
    return attempt();
  } catch (const Error&) {
    throw first;
  }
}

}  // namespace

Session::Session(std::unique_ptr<LoadedModel> loaded, std::string objection)
    : loaded_(std::move(loaded)), objection_(std::move(objection)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Session Session::open(const Path& path) {
  try {
    return {std::make_unique<LoadedModel>(path)};
  } catch (const ReferenceError& refusal) {
    return reporting_as(refusal, [&] {
      const Model model = load_model(path);
      auto loaded = load_restamped(model, MappedFile::open(path)->bytes(), absolute(path).parent_path());
      return loaded ? Session(std::move(loaded)) : of_stand_in(model, refusal.what());
    });
  }
}

Session session_of_file(const Model& loaded) {
  return meets_faulty_kernel(loaded) ? Session::of(loaded) : Session::open(loaded.path);
}

Session Session::of_encoded(const std::string& bytes) {
  try {
    return {std::make_unique<LoadedModel>(as_bytes(bytes), Path())};
  } catch (const ReferenceError& refusal) {
    return reporting_as(refusal, [&] {
      const Model model = decode_model(bytes);
      auto loaded = load_restamped(model, as_bytes(bytes), {});
      return loaded ? Session(std::move(loaded)) : of_stand_in(model, refusal.what());
    });
  }
}

Session Session::of(const Model& model) {
  try {
    if (!meets_faulty_kernel(model)) return {load(model)};
    Model copy = model.clone();
    infer(*copy.graph);
    avoid_faulty_kernels(copy);
    return {load(copy)};
  } catch (const ReferenceError& refusal) {
    return reporting_as(refusal, [&] { return of_stand_in(model, refusal.what()); });
  } catch (const Error& unwritable) {
    throw ReferenceError(unwritable.what());
  }
}

Session Session::of_stand_in(const Model& model, const std::string& objection) {
  Model copy = model.clone();
  infer(*copy.graph);
  avoid_faulty_kernels(copy);
  for (const int opset : opsets_to_fall_back_on) {
    if (opset >= model.opset && model.ir_version <= reference_ir_version) continue;
    if (!express_in(copy, std::min(opset, copy.opset))) break;
    try {
      return {load(copy), objection};
    } catch (const ReferenceError&) {
      continue;
    }
  }
  throw ReferenceError(objection);
}

NamedTensors Session::run(const NamedTensors& inputs) const { return loaded_->run(inputs, std::nullopt); }

NamedTensors Session::run(const NamedTensors& inputs, std::chrono::seconds limit) const {
  return loaded_->run(inputs, limit);
}

}  // namespace onnxfit
