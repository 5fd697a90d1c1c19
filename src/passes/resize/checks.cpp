// No file computes the right answer at a new size, so a resized model is held to what must be true of it.
#include <fmt/format.h>

#include <algorithm>

#include "ops/traits.hpp"
#include "passes/resize/plan.hpp"
#include "runtime/chain.hpp"
#include "support/progress.hpp"
#include "verify/inputs.hpp"
#include "verify/oracle.hpp"

namespace onnxfit::resizing {
namespace {

/// These entries along `axis`, where each takes `width` positions.
Tensor entries(const Tensor& tensor, int64_t axis, const Dims& positions, int64_t width = 1) {
  Dims dims = tensor.dims();
  const int64_t each = byte_count(tensor.type(), strides_of(dims)[axis]), line = each * dims[axis];
  std::vector<std::byte> bytes;
  for (int64_t start = 0; start < std::ssize(tensor.bytes()); start += line) {
    for (const int64_t position : positions)
      bytes.append_range(tensor.bytes().subspan(start + position * width * each, width * each));
  }
  dims[axis] = std::ssize(positions) * width;
  return {tensor.type(), std::move(dims), std::move(bytes)};
}

/// Where the entries of the batch lie in each input and output.
class Batch {
 public:
  Batch(const Plan& plan, const std::string& name) : symbol_(Expr::symbol(name)) {
    for (size_t i = 0; i < plan.model.inputs.size(); ++i)
      place(plan.model.inputs[i].name, plan.model.graph->inputs()[i]->fact.shape);
    for (size_t i = 0; i < plan.model.outputs.size(); ++i) place(plan.model.outputs[i].name, plan.reading.outputs[i]);
  }

  /// Leaves out the tensors that cannot be taken apart.
  NamedTensors select(const NamedTensors& tensors, const Dims& positions, int64_t count) const {
    NamedTensors selected;
    for (const auto& [name, tensor] : tensors) {
      const auto axis = axes_.find(name);
      if (axis == axes_.end() || !is_numeric(tensor.type())) continue;
      selected[name] =
          axis->second < 0 ? tensor : entries(tensor, axis->second, positions, tensor.dims()[axis->second] / count);
    }
    return selected;
  }

  const std::vector<std::string>& unplaced() const { return unplaced_; }

 private:
  void place(const std::string& name, const std::optional<Shape>& shape) {
    const auto follows = [&](const Expr& size) { return share_a_symbol(size, symbol_); };
    if (!shape || shape->depends_on(Source::data) || shape->depends_on(Source::analysis))
      return unplaced_.push_back(name);
    const auto axis = std::ranges::find_if(*shape, follows);
    if (axis != shape->end() && (std::ranges::count_if(*shape, follows) > 1 || follows(floor_div(*axis, symbol_)))) {
      return unplaced_.push_back(name);
    }
    axes_[name] = axis == shape->end() ? -1 : axis - shape->begin();
  }

  Expr symbol_;
  /// -1 where the tensor is the same for all entries.
  std::map<std::string, int64_t> axes_;
  std::vector<std::string> unplaced_;
};

class Checker {
 public:
  Checker(const Plan& plan, Resizing& report)
      : plan_(plan), report_(report), original_(at(plan.model, plan.move.from)) {}

  void run(const Model& result) {
    const Session original = Session::of(original_);
    const auto samples = accepted_inputs(original_, original, {}, 2);
    if (samples.empty())
      return report_.notes.push_back("nothing was checked: the original refuses the generated inputs");
    const std::vector<Node*> nodes = original_.graph->all_nodes();
    const bool is_random =
        std::ranges::any_of(nodes, [](const Node* node) { return node->domain.empty() && is_unpredictable(*node); });
    const std::optional<Runnable> general = is_random ? std::nullopt : at_traced_sizes(original, samples);
    const auto [inputs, outputs] = at_new_sizes(result);

    const std::string batch = batch_axis();
    const auto moves_too = [&](const auto& entry) { return entry.first != batch && moves(entry.first); };
    const bool is_only_batch = std::ranges::none_of(plan_.move.from, moves_too);
    if (!is_random && !batch.empty() && (is_only_batch || general)) {
      against_single_runs(batch, is_only_batch ? original_ : general->model,
                          is_only_batch ? original : *general->session, inputs, outputs);
    }
    if (is_random || batch.empty() || !is_only_batch) {
      report_.notes.emplace_back("the values at the new size are unverified: the original cannot compute them");
    }
  }

 private:
  bool moves(const std::string& name) const {
    return !std::ranges::contains(plan_.move.always_open, name) && plan_.move.from.at(name) != plan_.move.to.at(name);
  }

  Model at(const Model& model, Sizes sizes) const {
    for (const std::string& name : plan_.move.always_open) sizes.erase(name);
    Model copy = model.clone();
    bind_inputs(copy, binding_to(sizes));
    infer(*copy.graph);
    return copy;
  }

  [[noreturn]] void refuse(const std::string& why) const {
    throw SizeRefusal(fmt::format("{} cannot be given these sizes: {}", plan_.model.path.string(), why),
                      "export it again at the new size");
  }

  /// The repairs are formulas over the moving axes. At the traced sizes they must give the original back.
  std::optional<Runnable> at_traced_sizes(const Session& original, const std::vector<NamedTensors>& samples) {
    if (plan_.reading.decisions.empty()) return std::nullopt;
    try {
      Runnable general{.model = carried_out(plan_, true), .is_file = false};
      general.load();
      for (const NamedTensors& sample : samples) {
        const Trial trial = Oracle(original_).judge(sample, original.run(sample), general.session->run(sample));
        if (trial.outcome == Trial::Outcome::differed) refuse("with the repairs, at the old size, " + trial.detail);
      }
      report_.checked.emplace_back(
          "with the changed axes open, the repaired graph equals the original at the old size");
      return general;
    } catch (const Declined& declined) {
      report_.notes.push_back("the repairs could not be checked at the old size: " + declined.reason);
      return std::nullopt;
    }
  }

  Session loaded(const Model& result) const {
    try {
      return Session::of(result);
    } catch (const ReferenceError& error) {
      refuse(fmt::format("ONNX Runtime does not load the repaired graph: {}", error.what()));
    }
  }

  std::pair<NamedTensors, NamedTensors> at_new_sizes(const Model& result) {
    Sizes opened;
    for (const std::string& name : plan_.opened()) opened[plan_.wanted.at(name).text()] = plan_.move.to.at(name);
    const Session session = loaded(result);
    const auto samples = accepted_inputs(at(result, opened), session);
    if (samples.empty()) refuse("ONNX Runtime does not run the repaired graph");
    report_.checked.emplace_back(opened.empty() ? "it runs at the new size" : "it runs at a second size");
    return {samples[0], session.run(samples[0])};
  }

  /// The first moving axis that leads an input of several axes.
  std::string batch_axis() const {
    for (const Value* input : plan_.model.graph->inputs()) {
      if (input->fact.rank() < 2 || input->fact.shape->front().is_number()) continue;
      if (const std::string name = input->fact.shape->front().text(); moves(name)) return name;
    }
    return {};
  }

  void against_single_runs(const std::string& name, const Model& reference_model, const Session& reference,
                           const NamedTensors& inputs, const NamedTensors& outputs) {
    constexpr int64_t most_runs = 8;
    const Batch batch(plan_, name);
    const int64_t traced = plan_.move.from.at(name), wanted = plan_.move.to.at(name);
    const Dims whole = sequence(0, traced), backwards(whole.rbegin(), whole.rend());
    Oracle oracle(reference_model);
    for (int64_t first = 0; first < std::min(wanted, most_runs * traced); first += traced) {
      Dims positions;
      for (const int64_t offset : whole) positions.push_back((first + offset) % wanted);
      const NamedTensors part = batch.select(inputs, positions, wanted), results = reference.run(part);
      const Trial trial =
          oracle.judge(part, batch.select(results, whole, traced), batch.select(outputs, positions, wanted));
      if (trial.outcome != Trial::Outcome::differed) continue;
      // In a true batch, the order of the entries makes no difference.
      const NamedTensors reversed = reference.run(batch.select(part, backwards, traced));
      const NamedTensors restored = batch.select(reversed, backwards, traced);
      if (oracle.judge(part, batch.select(results, whole, traced), restored).outcome == Trial::Outcome::differed) {
        return report_.notes.push_back(
            fmt::format("the values at the new size are unverified: the model mixes the entries along {}", name));
      }
      refuse("against separate runs of the original, " + trial.detail);
    }
    for (const std::string& tensor : batch.unplaced()) {
      report_.notes.push_back(
          fmt::format("'{}' was not compared: its shape does not show which entry each row belongs to", tensor));
    }
    if (batch.unplaced().size() >= outputs.size()) return;
    report_.checked.push_back(
        fmt::format("a batch of {} equals separate runs at {}{}", wanted, traced,
                    wanted > most_runs * traced ? fmt::format(", in its first {} entries", most_runs * traced) : ""));
  }

  const Plan& plan_;
  Resizing& report_;
  Model original_;
};

}  // namespace

void check_result(const Plan& plan, const Model& result, Resizing& report) {
  const Progress progress("checking the new sizes");
  try {
    Checker(plan, report).run(result);
  } catch (const ReferenceError& error) {
    report.notes.push_back(fmt::format("the new sizes are unverified: {}", error.what()));
  }
}

}  // namespace onnxfit::resizing
