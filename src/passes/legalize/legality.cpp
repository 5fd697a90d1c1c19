#include "passes/legalize/legality.hpp"

namespace onnxfit {

LegalityChecker::LegalityChecker(const Target& target, int opset) : target_(target), setting_{.opset = opset} {
  setting_.stands_for = [this](const Value& output) -> const Value* {
    for (const Patch* patch : patches_) {
      if (output.graph() != patch->graph.get()) continue;
      for (size_t i = 0; i < patch->replaced.size(); ++i) {
        if (patch->graph->outputs()[i] == &output) return patch->replaced[i];
      }
    }
    return nullptr;
  };
}

LegalityChecker::Trying::Trying(LegalityChecker& legality, const Patch& patch) : legality_(legality) {
  legality.patches_.push_back(&patch);
}

LegalityChecker::Trying::~Trying() { legality_.patches_.pop_back(); }

}  // namespace onnxfit
