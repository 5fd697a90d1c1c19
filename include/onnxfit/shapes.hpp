#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxfit/error.hpp"
#include "onnxfit/options.hpp"
#include "onnxfit/source_line.hpp"

namespace onnxfit {

/// The model is sound but cannot be given the sizes that were asked for. The command line exits with 1.
class SizeRefusal : public Error {
 public:
  using Error::Error;

  /// Where the graph leaves a choice, the lines that name each `--reading` and say what it means.
  std::vector<std::string> choices;
  /// What to add to the command's arguments so that it goes through, with the first reading of each choice.
  std::vector<std::string> arguments;
};

/// A node that does not take some input size.
struct SizeLimit {
  /// "weight": a stored table or layer has that size. "baked": a shape constant has. "structure": the node itself.
  std::string kind;
  std::string op, node;
  /// Its name, and its type as in "float[80]". Empty unless `kind` is "weight".
  std::string weight, weight_type;
  /// What goes wrong at the size in question: "gets 96 channels where it needs 80".
  std::string problem;
  SourceLine source;

  /// "InstanceNormalization 'norm' with weight 'norm.scale' float[80]"
  std::string culprit() const;
};

struct AxisSizes {
  std::string input;
  int64_t axis = 0;
  /// A number, or the name of an open axis.
  std::string declared;
  /// The sizes that the file takes as it is: "any size", "80", "285 to 300", "multiples of 32".
  std::string as_is;
  /// Those that work once baked sizes are repaired. Empty if there are no more.
  std::string repaired;
  /// The largest size that was tried; 0 if nothing had to be.
  int64_t tried_up_to = 0;
  /// What stands in the way of other sizes, in the file and after a repair.
  std::optional<SizeLimit> limit, limit_after_repair;
};

/// A condition on two axes together.
struct SizeCoupling {
  /// "(height/16)*(width/16) = 196"
  std::string condition;
  SizeLimit limit;
  /// "height=112 width=448"
  std::vector<std::string> examples;
};

/// A condition on open axes without which a node does not run.
struct SizeRelation {
  /// "total = past + new", "batch >= 1". An axis that shares its name with another goes by INPUT:K.
  std::string condition;
  std::string op, node;
};

/// A baked constant that was read as a size and written anew.
struct SizeRepair {
  std::string op, node, what, before, after;
};

/// What giving a model other input sizes took.
struct Resizing {
  std::vector<SizeRepair> repairs;
  /// Comparisons that were made in ONNX Runtime, and agreed.
  std::vector<std::string> checked;
  /// What could not be checked, and the sizes that an opened axis takes.
  std::vector<std::string> notes;
};

/// The answer for one set of input sizes.
struct SizeVerdict {
  /// "works": the file runs on them. "baked": it would after `fix --shape`. "refused": it cannot.
  std::string verdict;
  std::vector<SizeLimit> limits;
  std::vector<SizeRepair> repairs;
  /// If refused: the nearest sizes that work, as values for --shape, and the sizes around them for each axis at fault.
  std::vector<std::string> nearest, alternatives;
  std::string next_command;
  /// Values for --reading: the first of each choice that the graph leaves. `alternatives` then names all of them.
  std::vector<std::string> readings;
};

struct ShapesRequest {
  std::filesystem::path model;
  /// With `shapes`, the question is whether these sizes work; without, which sizes do.
  ModelOptions options;
};

struct ShapesResult {
  std::string model;
  std::vector<AxisSizes> axes;
  std::vector<SizeCoupling> couplings;
  std::optional<SizeVerdict> asked;
  /// Where the analysis cannot see, so that a size it accepts may still fail.
  std::vector<std::string> notes;
  std::vector<SizeRelation> relations;
};

/// Says which input sizes the model accepts, and which node says so. Throws Error.
ShapesResult accepted_shapes(const ShapesRequest& request);

}  // namespace onnxfit
