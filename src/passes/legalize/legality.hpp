#pragma once

#include <unordered_map>
#include <vector>

#include "rewrite/patch.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Asks a target about nodes, in the model or in trial patches, in the setting that they would have in the model.
class LegalityChecker {
 public:
  LegalityChecker(const Target& target, int opset);
  LegalityChecker(const LegalityChecker&) = delete;
  LegalityChecker& operator=(const LegalityChecker&) = delete;

  std::vector<TargetCause> causes(const Node& node) const { return target_.causes(node, setting_); }
  /// For the nodes asked about from here on.
  void set_feeds_shape(bool feeds) { setting_.feeds_shape = feeds; }
  bool feeds_shape() const { return setting_.feeds_shape; }

  /// While this lives, the outputs of the patch count as having the readers of what they replace.
  class Trying {
   public:
    Trying(LegalityChecker& legality, const Patch& patch);
    Trying(const Trying&) = delete;
    Trying& operator=(const Trying&) = delete;
    ~Trying();

   private:
    LegalityChecker& legality_;
  };

 private:
  const Target& target_;
  Setting setting_;
  std::vector<const Patch*> patches_;
};

}  // namespace onnxfit
