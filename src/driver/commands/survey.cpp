#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "driver/diagnose/batch.hpp"
#include "driver/diagnose/lesson.hpp"
#include "driver/diagnose/piece.hpp"
#include "driver/diagnose/witness.hpp"
#include "driver/fit/blockers.hpp"
#include "driver/survey/costs.hpp"
#include "driver/survey/graph_source.hpp"
#include "driver/survey/survey_file.hpp"
#include "io/onnx/onnx_io.hpp"
#include "onnxfit/compilers.hpp"
#include "support/error.hpp"
#include "support/integers.hpp"
#include "support/progress.hpp"
#include "support/reservation.hpp"
#include "support/text.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

constexpr size_t smallest_batch = 4, largest_batch = 48, most_kept_models = 3000;
/// How often a constraint is put to the test, with graphs that it alone refuses.
constexpr int doubts_per_constraint = 2;
/// Graphs that pass narrow a constraint too, and many of those go into one compile. So a slow compiler gets few
/// variants.
constexpr double slow_compile_seconds = 1;
constexpr size_t variants_if_slow = 6;

class Survey {
 public:
  Survey(const SurveyRequest& request, Compiler& compiler)
      : request_(request),
        compiler_(compiler),
        source_(request.models),
        file_(request.output, request.target),
        target_(file_.target()),
        result_{.target = request.target,
                .compiler = compiler.name(),
                .output = request.output.string(),
                .resumed = file_.graphs} {}

  SurveyResult run() && {
    find_opsets();
    for (const Constraint& constraint : target_.constraints->refuses) {
      if (file_.graphs == 0 && !constraint.witness.empty()) witnesses_.push_back(constraint.witness);
    }
    file_.save();
    while (file_.since_last_cause < request_.patience && (!request_.graphs || file_.graphs < *request_.graphs)) {
      const Progress progress(fmt::format("surveying {}: {} tried, {} found, {} of {} since the last", compiler_.name(),
                                          counted(file_.graphs, "graph"), counted(std::ssize(result_.causes), "cause"),
                                          file_.since_last_cause, request_.patience));
      try_batch();
      file_.save();
    }
    result_.graphs = file_.graphs;
    result_.since_last_cause = file_.since_last_cause;
    result_.is_settled = file_.since_last_cause >= request_.patience;
    return std::move(result_);
  }

 private:
  /// Those that exporters write and the compiler reads. A compiler that takes nothing would teach a constraint on every
  /// operator.
  void find_opsets() {
    Confirmation answer;
    for (const int usual : {target_.preferred_opset, 11, 13, 17, 20}) {
      const int opset = std::clamp(usual, target_.lowest_opset, target_.highest_opset);
      if (std::ranges::contains(opsets_, opset)) continue;
      answer =
          ask(compiler_, *Example::of(parse_model(text_header(opset) + "g (float[1,4,4,4] x) => (y) { y = Relu(x) }")));
      if (answer.accepted()) opsets_.push_back(opset);
    }
    if (opsets_.empty()) {
      throw Error(fmt::format("{} does not even take a single Relu: {}", compiler_.name(), answer.message),
                  "check --compiler, and that the target's opset is one that it reads");
    }
  }

  void try_batch() {
    // Seeds go by the count of graphs, so that a resumed run draws new ones.
    Rng rng(hash_combine(request_.seed, file_.graphs));
    const int opset = opsets_[rng.flip() ? 0 : rng.between(0, std::ssize(opsets_) - 1)];
    const size_t size = std::min<int64_t>(batch_size_, request_.graphs.value_or(Expr::unbounded) - file_.graphs);
    std::vector<Example> batch;
    for (size_t draws = 0; batch.size() < size; ++draws) {
      if (draws > 100 * size)
        throw Error(target_.name + " takes next to none of the graphs",
                    "start from a target that takes more, such as opset-13");
      if (auto example = next_example(rng, opset)) batch.push_back(std::move(*example));
    }
    const size_t known = result_.causes.size();
    ask_in_batches(compiler_, target_, batch, [&](size_t position, const Confirmation& answer) {
      ++file_.since_last_cause;
      if (!answer.accepted()) return learn(batch[position], answer);
      if (accepted_.size() < most_kept_models) accepted_.push_back(batch[position].model.clone());
    });
    file_.graphs += std::ssize(batch);
    batch_size_ = std::clamp(result_.causes.size() == known ? batch_size_ * 2 : batch_size_ * 2 / 3, smallest_batch,
                             largest_batch);
  }

  /// A graph that `check` passes: as it was drawn, or as `fix` writes it. The witnesses come first, since `fix` finds
  /// the gap in a constraint that is too narrow.
  std::optional<Example> next_example(Rng& rng, int opset) {
    const auto graph = witnesses_.empty()
                           ? source_.draw(rng.between(0, std::numeric_limits<int64_t>::max() - 1), target_.open_shapes)
                           : next_witness();
    if (!graph) return std::nullopt;
    if (auto plain = rng.flip() ? at_opset(*graph, opset) : std::nullopt) {
      if (!is_foreseen(*plain, target_)) return plain;
      doubt_refusal(plain->model);
    }
    auto result = fitted(*graph, target_, opset, rng.flip());
    return result && !is_foreseen(*result, target_) ? std::move(result) : std::nullopt;
  }

  std::optional<Example> next_witness() {
    const std::string text = std::move(witnesses_.back());
    witnesses_.pop_back();
    return Example::of(decode_model(encode_witness(text)));
  }

  void learn(const Example& example, const Confirmation& answer) {
    const size_t variants = answer.seconds > slow_compile_seconds ? variants_if_slow : usual_variants;
    const std::optional<Lesson> lesson = learn_from(example, answer, compiler_, target_, accepted_, variants);
    if (!lesson || std::ranges::contains(target_.constraints->refuses, lesson->id, &Constraint::id)) return;
    file_.append(lesson->text(lesson->widest));
    file_.since_last_cause = 0;
    file_.save();
    target_ = file_.target();
    result_.causes.push_back({lesson->id, lesson->answer});
  }

  /// The other disagreement: the compiler takes a node that the target file refuses. That is only reported, since a
  /// fault may need more around it than one graph has, and equal results on a few inputs clear no wrong kernel.
  void doubt_refusal(const Model& model) {
    for (const Blocker& blocker : blockers_in(model, target_)) {
      const TargetCause& cause = blocker.cause;
      if (blocker.node == nullptr || !cause.matched_nodes.empty() || cause.effect == Effect::wrong) continue;
      if (cause.effect == Effect::stalls || doubts_[cause.id] >= doubts_per_constraint) continue;
      auto piece = PieceCutter(model).cut({blocker.node});
      const auto example = piece ? Example::of(std::move(*piece)) : std::nullopt;
      const auto left = example ? blockers_in(example->model, target_) : std::vector<Blocker>();
      if (left.size() != 1 || left[0].cause.id != cause.id) continue;
      ++doubts_[cause.id];
      if (!ask(compiler_, *example).accepted()) continue;
      doubts_[cause.id] = doubts_per_constraint;
      result_.needless.push_back({cause.id, witness_text(example->model)});
    }
  }

  const SurveyRequest& request_;
  Compiler& compiler_;
  GraphSource source_;
  SurveyFile file_;
  Target target_;
  SurveyResult result_;
  std::vector<int> opsets_;
  size_t batch_size_ = largest_batch / 2;
  std::vector<std::string> witnesses_;
  std::vector<Model> accepted_;
  std::map<std::string, int> doubts_;
};

std::unique_ptr<Compiler> compiler_to_survey(const SurveyRequest& request) {
  if (request.patience < 1 || request.graphs.value_or(1) < 1)
    throw Error("--graphs and --patience must be at least 1", "give a number of graphs");
  const Target base = find_target(request.target);
  if (!base.file.empty() && is_same_file(base.file, request.output))
    throw Error(fmt::format("{} is the target itself", request.output.string()), "give -t the target that it extends");
  return find_compiler(base, request.compiler);
}

}  // namespace

SurveyResult survey(const SurveyRequest& request) { return Survey(request, *compiler_to_survey(request)).run(); }

CostSurveyResult survey_costs(const SurveyRequest& request) {
  return measure_costs(request, *compiler_to_survey(request));
}

}  // namespace onnxfit
