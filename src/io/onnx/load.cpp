#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "io/onnx/attribute_reader.hpp"
#include "io/onnx/foreign_files.hpp"
#include "io/onnx/graph_reader.hpp"
#include "io/onnx/notes_io.hpp"
#include "io/onnx/onnx_io.hpp"
#include "io/onnx/user_functions.hpp"
#include "ops/onnx_node.hpp"
#include "support/replacement.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// For a model that imports other domains alone, in case a rewrite gives it one of ONNX's own operators.
constexpr int fallback_opset = 13;

void read_opsets(const proto::ModelRecord& record, Model& model) {
  model.other_opsets = record.opsets;
  for (const auto& [callee, function] : record.functions) {
    model.other_opsets.insert(function.opsets.begin(), function.opsets.end());
  }
  if (const auto own = model.other_opsets.extract("")) {
    model.opset = own.mapped();
  } else if (record.ir_version == 1 || record.ir_version == 2) {
    model.opset = 1;  // opsets came with IR version 3
  } else if (!record.opsets.empty()) {
    model.opset = fallback_opset;
  }
  if (model.opset == 0) {
    throw Error("it names no opset, so it may be cut short", "copy or export it again, or set its opset_import");
  }
  if (model.opset > newest_opset) {
    throw Error(fmt::format("it has opset {}, and this onnxfit reads up to {}", model.opset, newest_opset),
                fmt::format("export it with opset {} or lower, or update onnxfit", newest_opset));
  }
}

Model model_from(const proto::ModelRecord& record, std::shared_ptr<const void> owner, const Path& path) {
  Model model;
  model.path = path;
  model.ir_version = record.ir_version;
  model.metadata = proto::read_metadata(record.metadata);
  for (const auto& [callee, function] : record.functions) {
    const auto& [domain, name, overload] = callee;
    const std::string owner = fmt::format("{}.{}{}{}", domain, name, overload.empty() ? "" : ":", overload);
    proto::read_notes(function.encoded, proto::function_notes).append_to(model.metadata, owner);
  }
  model.passed_on = record.passed_on;
  model.graph_passed_on = record.graph->passed_on;
  read_opsets(record, model);
  if (record.graph->outputs.empty()) throw proto::invalid_model("its graph has no outputs");

  proto::check_expansion(record);
  proto::TensorReader tensors(std::move(owner), path);
  proto::read_main_graph(record, tensors, model);
  model.traits.external_files = tensors.files().paths();
  model.traits.has_external_data = !model.traits.external_files.empty();
  model.traits.has_sparse_weights = tensors.saw_sparse();
  model.traits.has_local_functions = !record.functions.empty();
  // Its graphs continue the main one and update its weights, all of which rewrites take to be constant.
  if (record.has_training) model.traits.annotations.emplace("the training information");
  return model;
}

bool calls(const proto::GraphRecord& graph, const proto::Callee& callee) {
  return std::ranges::any_of(graph.nodes, [&](const proto::NodeRecord& node) {
    return node.callee() == callee || std::ranges::any_of(node.attributes, [&](const auto& attribute) {
             return attribute.graph && calls(*attribute.graph, callee);
           });
  });
}

/// Adds the functions that the model calls, or that those call in turn, and returns them.
std::vector<UserFunction> add_functions(proto::ModelRecord& record, std::span<const UserFunction> functions) {
  std::vector<UserFunction> called;
  for (size_t known = 1; known != called.size();) {
    known = called.size();
    for (const UserFunction& function : functions) {
      auto entry = proto::read_model_record(function.encoded).functions;
      const proto::Callee callee = entry.begin()->first;
      const auto is_caller = [&](const proto::FunctionRecord& other) { return calls(other.body, callee); };
      if (std::ranges::contains(called, function.op, &UserFunction::op)) continue;
      if (!calls(*record.graph, callee) && std::ranges::none_of(record.functions | std::views::values, is_caller))
        continue;
      record.functions.insert_or_assign(callee, std::move(entry.begin()->second));
      called.push_back(function);
    }
  }
  return called;
}

Model decode(std::string_view bytes, std::shared_ptr<const void> owner, const Path& path,
             const std::function<void(proto::ModelRecord&)>& amend = {}) {
  const std::string subject = path.empty() ? "the model" : printable(path.string());
  std::optional<wire::Malformed> fault;
  try {
    proto::ModelRecord record = proto::read_model_record(bytes);
    if (record.graph && amend) amend(record);
    if (record.graph) return model_from(record, std::move(owner), path);
  } catch (const wire::Malformed& malformed) {
    fault = malformed;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", subject, error.what()), error.next_step());
  }
  const Error error = proto::not_a_model(bytes, fault ? &*fault : nullptr);
  throw Error(fmt::format("{} {}", subject, error.what()), error.next_step());
}

}  // namespace

DefinedModel load_defined_model(const Path& path, std::span<const UserFunction> functions) {
  // Another run may be replacing it, and the graph and its data must come from the same one.
  const FolderLock lock(folder_of(path), FolderLock::Access::read);
  const auto file = MappedFile::open(path);
  const auto owner = std::make_shared<std::pair<std::shared_ptr<const void>, std::vector<UserFunction>>>(
      file, std::ranges::to<std::vector>(functions));
  DefinedModel defined;
  int opset = 0;
  defined.model = decode(as_text(file->bytes()), owner, path, [&](proto::ModelRecord& record) {
    defined.called = add_functions(record, owner->second);
    for (const UserFunction& function : defined.called)
      opset = std::max(opset, proto::read_model_record(function.encoded).functions.begin()->second.opsets[""]);
  });
  // A function may use operators that are newer than the model.
  defined.model.opset = std::max(defined.model.opset, std::min(opset, newest_opset));
  return defined;
}

Model load_model(const Path& path) { return load_defined_model(path, {}).model; }

Model decode_model(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return decode(*owner, owner, {});
}

Model parse_model(std::string_view text) { return decode_model(encode_text(text)); }

}  // namespace onnxfit
