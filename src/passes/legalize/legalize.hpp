#pragma once

#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "passes/legalize/search.hpp"
#include "rewrite/canonicalize.hpp"

namespace onnxfit {

/// Every rule there is: for operators, for storage types and for ranks.
const Rules& all_rules();

struct LegalizeOptions {
  CanonicalizeOptions clean_up;
  std::vector<std::string> padded_outputs;
  std::shared_ptr<Search::Guesses> guesses = std::make_shared<Search::Guesses>();
};

/// What was done about one node of the user's file.
struct Rewrite {
  std::vector<const Rule*> rules;
  Exactness exactness = Exactness::exact;
  std::set<Assumption> assumptions;
  /// In the units of work_of().
  double added_work = 0;
};

/// A cause that no rewrite removed.
struct Blocker {
  TargetCause cause;
  /// Null for a cause that lies in an input or an output. Points into the model.
  const Node* node = nullptr;
  SearchFailure failure;
};

struct Legalization {
  std::unordered_map<const Origin*, Rewrite> rewrites;
  std::vector<Blocker> blockers;
};

/// Rewrites a canonical model, at its `opset`, until the target takes it or no rule helps.
Legalization legalize(Model& model, const Target& target, const LegalizeOptions& options);

}  // namespace onnxfit
