#include "rewrite/rule.hpp"

namespace onnxfit {

std::string_view name_of(Exactness exactness) {
  switch (exactness) {
    case Exactness::exact: return "exact";
    case Exactness::rounding: return "exact up to rounding";
    case Exactness::conditional: return "exact under a condition";
    default: return "approximate";
  }
}

std::expected<Patch, std::string> try_rule(const Rule& rule, Node& node, const Latitude& latitude) {
  if (rule.exactness == Exactness::approximate && !latitude.allow_approximate) {
    return std::unexpected("is approximate, which --allow-approximate permits");
  }
  try {
    Builder b(node, latitude, rule.name);
    const Wires results = rule.apply(node, b);
    if (results.empty()) return std::unexpected(std::string());
    require(b.anchor().graph() == node.graph(), "would reach into another graph");
    return b.finish(results);
  } catch (Declined& declined) {
    return std::unexpected(std::move(declined.reason));
  }
}

}  // namespace onnxfit
