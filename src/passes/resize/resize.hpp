// Gives a model other input sizes than those it was traced at. docs/guide/shapes.md describes how.
#pragma once

#include <map>
#include <string>

#include "ir/model.hpp"
#include "onnxfit/shapes.hpp"

namespace onnxfit {

/// By input name, the shapes that the file declares.
using DeclaredShapes = std::map<std::string, Shape>;
DeclaredShapes declared_shapes(const Model& model);

struct ResizeOptions {
  bool allow_approximate = false;
  /// "NODE:2": which reading to take where the graph does not decide.
  std::vector<std::string> readings;
  /// Without it, the model is run only where the answer hangs on that.
  bool verify = true;
};

// In the functions below, the inputs of `model` already have the wanted shapes.

/// Whether a size that the file fixes is to change, or the graph does not run at the wanted sizes. Infers the model.
bool needs_resizing(Model& model, const DeclaredShapes& declared);

/// Repairs the baked sizes and infers the model. Throws SizeRefusal, or Error.
Resizing resize(Model& model, const DeclaredShapes& declared, const ResizeOptions& options = {});

/// Whether the wanted sizes work, and if not, why. Throws Error.
SizeVerdict judge_sizes(const Model& model, const DeclaredShapes& declared, const ResizeOptions& options = {});

/// The sizes that each axis of each input may have. Throws Error.
ShapesResult survey_sizes(const Model& model, const ResizeOptions& options = {});

/// The parts of an inferred model whose demands on sizes are not known.
std::vector<std::string> blind_spots(const Model& model, bool counts_subgraphs = true);

}  // namespace onnxfit
