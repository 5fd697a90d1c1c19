#include "graphs/trial.hpp"

#include <fmt/format.h>

#include "driver/fit/blockers.hpp"
#include "driver/fit/fit.hpp"
#include "driver/fit/interface_record.hpp"
#include "driver/fit/verified_fit.hpp"
#include "graphs/tipping.hpp"
#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "runtime/chain.hpp"
#include "support/error.hpp"
#include "support/integers.hpp"
#include "target/constraints.hpp"
#include "verify/inputs.hpp"
#include "verify/observe.hpp"
#include "verify/oracle.hpp"

namespace onnxfit::fuzz {
namespace {

using enum Finding::Kind;

std::string text_of(const Blocker& blocker) {
  return fmt::format("{}: {}", blocker.node != nullptr ? blocker.node->op : "the interface", blocker.cause.why);
}

std::string text_of(const NamedTensors& inputs) {
  std::vector<std::string> parts;
  for (const auto& [name, tensor] : inputs) {
    parts.push_back(fmt::format("{}[{}] = {:.4g}{}", name, test::listed(tensor.dims()),
                                fmt::join(tensor.doubles() | std::views::take(12), " "),
                                tensor.count() > 12 ? " ..." : ""));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string rules_used(const Fit& fit) {
  std::set<std::string_view> names;
  for (const auto& [origin, rewrite] : fit.legalization.rewrites) {
    for (const Rule* rule : rewrite.rules) names.insert(rule->name);
  }
  std::string text;
  for (const std::string_view name : names) text += fmt::format(" {}", name);
  return text;
}

/// `inputs` with some of their floats replaced by these.
NamedTensors sprinkled(NamedTensors inputs, std::initializer_list<double> values, Rng& rng) {
  for (Tensor& tensor : inputs | std::views::values) {
    if (!is_float(tensor.type())) continue;
    std::vector<double> elements = tensor.doubles();
    const int64_t spacing = rng.one_of({1, 3, 10});
    for (double& element : elements) element = rng.between(0, spacing) == 0 ? rng.one_of(values) : element;
    tensor = Tensor::from_doubles(tensor.type(), tensor.dims(), elements);
  }
  return inputs;
}

/// NaN has no rank and no integer, and a norm may overflow on values past 1e18.
bool is_open_case(const Node& node, const Range& operand) {
  if (node.attributes.has("epsilon")) return operand.magnitude() > 0x1p60;
  const auto reduction = node.attr<std::string>("reduction", "");
  const bool ranks = reduction == "min" || reduction == "max" || node.op.ends_with("MaxPool") ||
                     node.is("ReduceLogSumExp") || (!is_elementwise(node) && numerics_of(node) == Numerics::orders);
  const bool gives_integer = has_trait(node, Trait::converts) && is_integer(node.output()->fact.type);
  return !operand.has_no_nan && (ranks || gives_integer);
}

/// One model, with its results on the inputs that all its fitted forms are tried on.
class Subject {
 public:
  Subject(const Program& program, const std::vector<std::string>& outputs, uint64_t seed)
      : is_open_(seed % 4 == 3),
        text_(program.text(outputs, is_open_)),
        model_(written(text_, file())),
        oracle_(model_) {
    InputShapes usual = program.input_sizes();
    std::erase_if(usual,
                  [&](const auto& input) { return !std::ranges::contains(model_.inputs, input.first, &Port::name); });
    InputShapes empty = usual;
    for (Dims& dims : empty | std::views::values) {
      if (!dims.empty()) dims[0] = 0;
    }
    try {
      const Session session = Session::open(file());
      const InputGenerator generator(model_, usual);
      Rng rng(seed);
      const auto drawn = [&](size_t style) { return generator.draw(styles()[style], seed + style); };
      constexpr double lowest = std::numeric_limits<float>::lowest();
      for (const NamedTensors& inputs :
           {drawn(0), drawn(4), drawn(8), sprinkled(drawn(2), {0, 1e-20, -1e-20, 100, -100, 3000.5, -70000.25}, rng),
            sprinkled(drawn(1), {lowest, -1e30, 1e30}, rng), sprinkled(drawn(10), {-infinity, infinity}, rng),
            sprinkled(drawn(0), {std::numeric_limits<double>::quiet_NaN()}, rng)}) {
        add_run(session, inputs);
      }
      const bool runs_empty = is_open_ && joins_line_up_at(empty) &&
                              add_run(session, InputGenerator(model_, empty).draw(styles()[0], seed));
      pinned_ = runs_empty && rng.flip() ? empty : usual;
    } catch (const ReferenceError& error) {
      refusal_ = error.what();
    }
  }

  Finding examine(const Target& target) {
    if (runs_.empty()) return {unchecked, refusal_, text_};
    try {
      const SourceModel& source = source_for(target);
      Fit result = fit(source, target);
      if (!result.is_whole()) return {declined, text_of(result.legalization.blockers.front()), text_};
      record_interface(source, result);
      const Path saved = folder_ / "fitted.onnx";
      save_fitted(result.model, saved);
      // Many targets get the same file.
      const auto [known, is_new] = comparisons_.try_emplace(read_file(saved));
      if (is_new) known->second = compared(Chain::read(saved));
      const Finding& found = known->second;
      if (found.kind == wrong) return {wrong, fmt::format("{}; rules:{}", found.detail, rules_used(result)), text_};
      const std::vector<Blocker> blockers =
          blockers_in(SourceModel(saved, {}).original(), target, source.options().bits);
      return blockers.empty() ? Finding{found.kind, found.detail, text_}
                              : Finding{unfit, text_of(blockers.front()), text_};
    } catch (const Declined& escaped) {
      return {crashed, "a refusal escaped its rule: " + escaped.reason, text_};
    } catch (const std::exception& error) {
      return {crashed, error.what(), text_};
    }
  }

 private:
  Path file() const { return folder_ / "original.onnx"; }

  static Model written(const std::string& text, const Path& path) {
    test::write_model(text, path);
    Model model = load_model(path);
    infer_what_can_be(*model.graph);
    return model;
  }

  /// ONNX Runtime lets an empty operand of Concat have any other sizes, and leaves its place in the result unwritten.
  bool joins_line_up_at(const InputShapes& sizes) const {
    const Model pinned = model_.clone();
    for (Value* input : pinned.graph->inputs()) input->fact.shape = sizes.at(input->name);
    forget(*pinned.graph);
    infer_what_can_be(*pinned.graph);
    return std::ranges::all_of(pinned.graph->nodes(), [](const Node& node) {
      const auto others = [&](const Value* part) {
        return part->fact.shape.transform(
            [&](const Shape& shape) { return shape.with(floor_mod(node.attr<int64_t>("axis"), shape.rank()), 1); });
      };
      return !node.is("Concat") || std::ranges::all_of(node.inputs(), [&](const Value* part) {
        return others(part) == others(node.input(0));
      });
    });
  }

  /// Whether a node gets values of which ONNX leaves the result open. The oracle's noise tries only some of the
  /// answers.
  bool meets_open_case(const NamedTensors& inputs) const {
    const Observed computed = observe(model_, computed_tensors(*model_.graph), inputs);
    return std::ranges::any_of(model_.graph->nodes(), [&](const Node& node) {
      return std::ranges::any_of(node.inputs(), [&](const Value* operand) {
        if (computed.contains(operand)) return is_open_case(node, computed.at(operand).range());
        return operand != nullptr && operand->is_input() && is_open_case(node, inputs.at(operand->name).range());
      });
    });
  }

  bool add_run(const Session& session, const NamedTensors& inputs) {
    try {
      runs_.emplace_back(inputs, session.run(inputs));
      return true;
    } catch (const ReferenceError& error) {
      refusal_ = error.what();
      return false;
    }
  }

  const SourceModel& source_for(const Target& target) {
    const bool pins = is_open_ && !target.open_shapes;
    ModelOptions options;
    if (target.constraints->requires_quantizing) options.bits = 8;
    for (const auto& [name, dims] : pinned_) {
      if (pins && !dims.empty()) options.shapes.push_back(fmt::format("{}:{}", name, test::listed(dims)));
    }
    return sources_.try_emplace({pins, options.bits.has_value()}, file(), options, false).first->second;
  }

  static std::expected<NamedTensors, std::string> results_of(Chain& candidate, const NamedTensors& inputs) try {
    return outputs_among(candidate.run(inputs), candidate.interface);
  } catch (const ReferenceError& error) {
    return std::unexpected(fmt::format("the fitted model fails: {} (on {})", error.what(), text_of(inputs)));
  }

  /// `fitted`, `tipped` or `wrong`.
  Finding compared(Chain candidate) {
    Finding finding;
    try {
      candidate.stages[0].load();
      for (const auto& [inputs, expected] : runs_) {
        // Its record may rule out these sizes, or values that are not finite.
        if (!admit(inputs, candidate.interface)) continue;
        const auto actual = results_of(candidate, inputs);
        if (!actual && meets_open_case(inputs)) continue;
        if (!actual) return {wrong, actual.error()};
        const Trial trial = oracle_.judge(inputs, expected, *actual);
        if (trial.outcome != Trial::Outcome::differed || meets_open_case(inputs)) continue;
        const bool is_tipped = is_tipped_by_rounding(model_, candidate.stages[0].model, inputs, *actual);
        finding = {is_tipped ? tipped : wrong, fmt::format("{} (on {})", trial.detail, text_of(inputs))};
        if (!is_tipped) break;
      }
      return finding;
    } catch (const ReferenceError& error) {
      return {wrong, fmt::format("the fitted model does not load: {}", error.what())};
    }
  }

  TemporaryFolder folder_;
  bool is_open_;
  std::string text_;
  Model model_;
  Oracle oracle_;
  std::vector<std::pair<NamedTensors, NamedTensors>> runs_;
  std::string refusal_;
  /// The sizes for a target that needs static shapes.
  InputShapes pinned_;
  /// By whether it is pinned, and whether it is to be quantized.
  std::map<std::pair<bool, bool>, SourceModel> sources_;
  /// By the bytes of a fitted model.
  std::unordered_map<std::string, Finding> comparisons_;
};

}  // namespace

Program random_program(uint64_t seed, bool is_tame) {
  Program program(seed, Program::Sizes::tiny);
  for (int64_t left = program.rng.between(2, 6); left > 0;) {
    const Step usual = any_statement(program.rng);
    const bool is_special = !is_tame && program.rng.between(0, 7) == 0;
    if (program.attempt(is_special ? any_special_statement(program.rng) : usual)) --left;
  }
  return program;
}

std::string_view name_of(Finding::Kind kind) {
  constexpr std::array names{"fitted", "tipped", "declined", "unchecked", "wrong", "unfit", "crashed"};
  return names.at(static_cast<size_t>(kind));
}

std::span<const Target> target_for(uint64_t seed, std::span<const Target> targets) {
  // The seed's lowest bits say whether the graph has open axes.
  return targets.subspan(seed / 4 % targets.size(), 1);
}

std::vector<Finding> run_trials(uint64_t seed, std::span<const Target> targets, Finding::Kind shrink_from) {
  const Program program = random_program(seed);
  Subject whole(program, program.loose_ends(), seed);
  std::vector<Finding> findings;
  for (const Target& target : targets) {
    Finding& finding = findings.emplace_back(whole.examine(target));
    if (finding.kind < shrink_from) continue;
    for (const std::string& result : program.results()) {
      Finding part = Subject(program, {result}, seed).examine(target);
      if (part.kind != finding.kind) continue;
      finding = std::move(part);
      break;
    }
  }
  return findings;
}

}  // namespace onnxfit::fuzz
