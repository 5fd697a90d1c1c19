// What holds of the sizes of open axes. The file's word is a claim: exporters give unrelated axes one name, and leave
// declared shapes behind when an input changes. What a node needs in order to run is a fact, since no result has to
// match at sizes on which the original fails.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

struct AxisRelation {
  /// "total = past + new", "batch >= 1". An axis that shares its name goes by INPUT:K.
  std::string condition;
  /// The node that does not run otherwise.
  std::shared_ptr<const Origin> origin;
};

struct AxisRelations {
  std::vector<AxisRelation> required;
  /// For each name on several axes that no node ties together, those axes: {"a:1", "b:1"}.
  std::map<std::string, std::vector<std::string>> unconfirmed;
};

/// Gives each open input axis, and each size that is declared for an unknown operator, a symbol of its own. Then it
/// bounds those of the inputs, and writes one in terms of others, as far as the nodes of the main graph require.
/// The model is to be inferred again.
AxisRelations relate_axes(Model& model);

/// Takes the sizes that the file declares for unknown operators as they are again. Whether there were any.
bool trust_declared_sizes(Model& model);

}  // namespace onnxfit
