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

Exactness exactness_of(std::span<const Rule* const> rules) {
  Exactness weakest = Exactness::exact;
  for (const Rule* rule : rules) weakest = std::max(weakest, rule->exactness);
  return weakest;
}

std::expected<Patch, Declined> try_rule(const Rule& rule, Node& node, const RewriteOptions& options) {
  const auto other_form = [] { return std::unexpected(Declined{.kind = Declined::Kind::other_form}); };
  if (options.bans(rule.name)) return other_form();
  try {
    Builder b(node, options, rule.name);
    const ValueRefs results = rule.apply(node, b);
    if (results.empty()) return other_form();
    require(rule.exactness != Exactness::approximate || options.allow_approximate,
            "is approximate, which --allow-approximate permits");
    require(b.anchor().graph() == node.graph(), "would reach into another graph");
    Patch patch = b.finish(results);
    patch.rules = {&rule};
    return patch;
  } catch (Declined& declined) {
    return std::unexpected(std::move(declined));
  }
}

}  // namespace onnxfit
