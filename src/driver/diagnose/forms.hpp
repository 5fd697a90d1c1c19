// From nodes that a compiler fails on to a constraint in a target file's language.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"
#include "onnxfit/confirmation.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// One line of a condition: rank = 3.
struct Trait {
  std::string key, value;
  bool operator==(const Trait&) const = default;
};
using Form = std::vector<Trait>;

/// What a condition can say of a node of a loaded file, the traits that most often matter first.
Form form_of(const Node& node, int opset);

/// A few traits of `failing` that no form in `passing` has all of. Some that pass may be past telling apart.
Form distinguishing(const Form& failing, std::vector<Form> passing);

/// Traits of the last node that describe how the others hang together with it. Empty if they do not all.
Form chain_form(const std::vector<const Node*>& nodes, int opset);

/// What a target file calls a failure.
Effect effect_of(Confirmation::Verdict verdict);

/// A [[refuses]] table.
std::string constraint_text(const std::string& op, const Form& form, Confirmation::Verdict verdict,
                            const std::string& says);

/// In double quotes, escaped.
std::string toml_string(std::string_view text);

}  // namespace onnxfit
