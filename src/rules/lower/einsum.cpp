// Einsum as Transposes, sums and MatMuls.
#include <algorithm>
#include <map>

#include "rules/lower/layers.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// A letter of the equation. The axes under an ellipsis are -1, -2, ... from its right end.
using Labels = Dims;

struct Term {
  ValueRef ref;
  Labels labels;

  bool has(int64_t label) const { return std::ranges::contains(labels, label); }
  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Shape sizes(const Labels& some) const {
    Shape shape;
    for (const int64_t label : some) shape.push_back(ref.size(axis_of(label)));
    return shape;
  }
  ValueRef ordered(const Labels& order) const {
    Dims permutation;
    for (const int64_t label : order) permutation.push_back(axis_of(label));
    return transpose(ref, permutation);
  }
};

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

template <class Test>
Labels those(Labels labels, const Test& test) {
  std::erase_if(labels, [&](int64_t label) { return !test(label); });
  return labels;
}

Labels labels_of(std::string_view text, int64_t ellipsis_axes) {
  const size_t dots = text.find("...");
  if (dots == std::string_view::npos) return {text.begin(), text.end()};
  return labels_of(text.substr(0, dots), 0) + sequence(-ellipsis_axes, 0) + labels_of(text.substr(dots + 3), 0);
}

/// With no arrow, the result has the ellipsis, then the letters that occur once, in order.
Labels implied_result(const std::vector<Term>& terms) {
  std::map<int64_t, int> counts;
  for (const Term& term : terms) {
    for (const int64_t label : term.labels) ++counts[label];
  }
  Labels result;
  for (const auto& [label, count] : counts) {
    if (label < 0 || count == 1) result.push_back(label);
  }
  return result;
}

/// "ii": the diagonal of an n x n matrix is every (n + 1)th element.
Term without_repeats(Term term) {
  for (int64_t second = 0; second < std::ssize(term.labels); ++second) {
    const int64_t label = term.labels[second];
    const int64_t first = term.axis_of(label);
    if (first == second) continue;
    const int64_t size = term.ref.dim(first);
    const ValueRef square = move_axis(move_axis(term.ref, second, -1), first, -1);
    const ValueRef flat = reshape(square, joined(square.shape().part(0, square.rank() - 2), {size * size}));
    term.labels.erase(term.labels.begin() + second);
    term.labels.erase(term.labels.begin() + first);
    term.labels.push_back(label);
    return without_repeats({slice(flat, -1, 0, size * size, size + 1), term.labels});
  }
  return term;
}

/// An axis of size 1 may broadcast. Without it, the term simply does not depend on that label.
Term without_unit_axes(const Term& term) {
  const Labels kept = those(term.labels, [&](int64_t label) { return term.ref.size(term.axis_of(label)) != 1; });
  return {reshape(term.ref, term.sizes(kept)), kept};
}

Term summed_to(const Term& term, const Labels& needed) {
  const auto is_needed = [&](int64_t label) { return std::ranges::contains(needed, label); };
  Dims axes;
  for (const int64_t label : those(term.labels, std::not_fn(is_needed))) axes.push_back(term.axis_of(label));
  return {reduce("ReduceSum", term.ref, axes), those(term.labels, is_needed)};
}

/// "bij,bjk": b is the batch, i the rows, k the columns, and j, which nothing later needs, is contracted.
Term product(Term left, Term right, const Labels& needed) {
  left = summed_to(left, needed + right.labels);
  right = summed_to(right, needed + left.labels);
  const auto is_needed = [&](int64_t label) { return std::ranges::contains(needed, label); };
  const Labels shared = those(left.labels, [&](int64_t label) { return right.has(label); });
  const Labels batch = those(shared, is_needed);
  const Labels inner = those(shared, std::not_fn(is_needed));
  const Labels rows = those(left.labels, [&](int64_t label) { return !right.has(label); });
  const Labels columns = those(right.labels, [&](int64_t label) { return !left.has(label); });

  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    const Shape leading = batch.size() <= 2 ? term.sizes(batch) : Shape{term.sizes(batch).count()};
    return reshape(term.ordered(batch + down + across),
                   joined(leading, {term.sizes(down).count(), term.sizes(across).count()}));
  };
  const ValueRef first = matrices(left, rows, inner);
  const ValueRef second = matrices(right, inner, columns);
  const ValueRef result = inner.empty() ? first * second : matmul(first, second);
  return {reshape(result, joined(left.sizes(batch + rows), right.sizes(columns))), batch + rows + columns};
}

ValueRefs einsum_as_matmuls(const Node& node, Builder& b) {
  std::string equation = node.attr<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const auto texts = split_at(std::string_view(equation).substr(0, arrow), ',');
  const ValueRefs operands = b.all_inputs();
  require(texts.size() == operands.size(), "its equation does not match its operands");

  std::vector<Term> terms;
  int64_t ellipsis_axes = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const int64_t unnamed = std::max<int64_t>(operands[i].rank() - std::ssize(labels_of(texts[i], 0)), 0);
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    terms.push_back({operands[i], labels_of(texts[i], unnamed)});
    require(std::ssize(terms.back().labels) == operands[i].rank(), "its equation does not match its operands");
  }
  const Labels wanted =
      arrow == std::string::npos ? implied_result(terms) : labels_of(equation.substr(arrow + 2), ellipsis_axes);

  for (Term& term : terms) term = without_unit_axes(without_repeats(term));
  Term result = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = wanted;
    for (size_t later = i + 1; later < terms.size(); ++later) needed = needed + terms[later].labels;
    result = product(result, terms[i], needed);
  }
  result = summed_to(result, wanted);
  Shape shape;
  for (const int64_t label : wanted) shape.push_back(result.has(label) ? result.sizes({label})[0] : 1);
  return {reshape(result.ordered(those(wanted, [&](int64_t label) { return result.has(label); })), shape)};
}

}  // namespace

Rules einsum_rules() {
  return {{"einsum-as-matmuls", {"Einsum"}, Exactness::rounding, "Transposes, sums and MatMuls", einsum_as_matmuls}};
}

}  // namespace onnxfit
