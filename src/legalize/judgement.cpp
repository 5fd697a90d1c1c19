#include "legalize/judgement.hpp"

namespace onnxfit {

Judgement::Judgement(const Target& target, int opset) : target_(target), setting_{.opset = opset} {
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

Judgement::Trying::Trying(Judgement& judgement, const Patch& patch) : judgement_(judgement) {
  judgement.patches_.push_back(&patch);
}

Judgement::Trying::~Trying() { judgement_.patches_.pop_back(); }

}  // namespace onnxfit
