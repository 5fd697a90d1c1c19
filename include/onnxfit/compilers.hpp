// The commands that put a real compiler, or what it printed, in the loop. Each throws Error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxfit/cause.hpp"
#include "onnxfit/confirmation.hpp"
#include "onnxfit/options.hpp"

namespace onnxfit {

struct InstalledCompiler {
  std::string name, description;
  std::filesystem::path folder;
  /// On the disk, roughly.
  int megabytes = 0;
  bool is_installed = false;
};

/// The real compiler of a target, installed or not.
InstalledCompiler compiler_of(const std::string& target);
/// Installs it afresh. Progress goes to stderr, unless `quiet`.
InstalledCompiler install_compiler(const std::string& target, bool quiet = false);

struct ReduceRequest {
  std::filesystem::path model;
  std::string target;
  std::filesystem::path output;
  ModelOptions options;
  CompilerChoice compiler;
  /// Neutral names for its tensors, nodes and axes.
  bool anonymize = false;
  /// Otherwise the piece gets random ones.
  bool keep_weights = false;
};

struct ReduceResult {
  std::string model, target;
  /// What the compiler made of the whole model, and of the piece.
  Confirmation whole, piece;
  /// Empty if nothing was written; `reason` then says why.
  std::string output, reason;
  int64_t nodes_before = 0;
  struct Kept {
    /// As the user's model has them.
    std::string name, op;
  };
  std::vector<Kept> nodes;
  int compiles = 0;
};

/// Finds a small piece of the model on which the compiler fails in the same way, and no node of which can be left out.
ReduceResult reduce(const ReduceRequest& request);

struct ExplainRequest {
  std::filesystem::path model;
  std::string target;
  /// What the vendor's tool printed.
  std::string log;
  ModelOptions options;
};

struct ExplainResult {
  std::string model, target;
  /// The text was recognised. If not, `causes` are all that the target holds against the model.
  bool explained = false;
  /// The likeliest first. In each, `compiler_says` is the part of the text that points to it.
  std::vector<Cause> causes;
  /// Causes that the compiler has not come to yet.
  int64_t further_causes = 0;
  std::string next_command;
};

/// Needs no compiler.
ExplainResult explain(const ExplainRequest& request);

struct ProbeRequest {
  std::string target;
  CompilerChoice compiler{.seconds = 60};
  /// Only these operators. Empty for all.
  std::vector<std::string> ops;
  /// Leave out the generated models.
  bool witnesses_only = false;
  /// Where to write a target file made from the answers. May be empty.
  std::filesystem::path output;
};

struct ProbeResult {
  struct Disagreement {
    /// "Add(int32[3,4], const int32[4])", or "witness of ID"
    std::string model;
    /// Why the target file objects. Empty if it does not.
    std::string predicted;
    Confirmation answer;
  };
  std::string target, compiler, output;
  int models = 0, accepted = 0;
  /// Answers that an interrupted run had left.
  int resumed = 0;
  std::vector<Disagreement> disagreements;
};

/// Puts small models to the compiler and compares its answers with the target file's.
ProbeResult probe(const ProbeRequest& request);

struct SurveyRequest {
  std::string target;
  /// The target file to write. If an earlier survey of this target has written it, this one goes on from there.
  std::filesystem::path output;
  CompilerChoice compiler{.seconds = 60};
  /// Models to cut blocks out of.
  std::vector<std::filesystem::path> models;
  /// It ends once this many graphs in a row have shown nothing new, or once it has tried `graphs` in all.
  int64_t patience = 1000;
  std::optional<int64_t> graphs;
  int64_t seed = 0;
};

struct SurveyResult {
  struct Finding {
    /// The id of the new constraint, and the compiler's answer for the smallest graph that shows it.
    std::string constraint;
    Confirmation answer;
  };
  struct Needless {
    /// The cause that the target file sees, in a model that the compiler takes, as ONNX text.
    std::string cause, model;
  };
  std::string target, compiler, output;
  /// Graphs in all, those of them that earlier runs have tried, and those since the last new cause.
  int64_t graphs = 0, resumed = 0, since_last_cause = 0;
  /// Its patience ran out, and not its graphs.
  bool is_settled = false;
  /// Of this run.
  std::vector<Finding> causes;
  std::vector<Needless> needless;
};

/// Puts small graphs that `check` passes to the compiler, and writes a constraint for each kind that fails.
SurveyResult survey(const SurveyRequest& request);

struct CostSurveyResult {
  std::string target, compiler, output;
  /// The compiler's figure that the table follows.
  std::string figure;
  int64_t graphs = 0, forms = 0;
  /// Pairs of forms of one graph whose figures differ by a tenth or more, and those of which a table that was fitted
  /// without that graph picks the cheaper.
  int64_t pairs = 0, picked = 0;
  /// The same for the table that the target had.
  int64_t picked_before = 0;
};

/// Asks the compiler what several forms of each graph cost, and writes a cost table that fits its answers.
CostSurveyResult survey_costs(const SurveyRequest& request);

}  // namespace onnxfit
