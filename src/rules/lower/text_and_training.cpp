// TfIdfVectorizer, and Dropout, which a model keeps from its training.
#include <algorithm>

#include "rules/lower/axis_map.hpp"
#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

ValueRefs dropout_as_identity(const Node& node, Builder& b) {
  const auto [x, ratio, is_training] = b.inputs<3>();
  require(!is_training || is_training.number() == 0 || (ratio && ratio.number() == 0), "it is in training mode");
  return {x, node.is_used(1) ? b.full(Type::boolean, x.shape(), 1) : ValueRef()};
}

/// How often each of `grams` [count, length] occurs in each row of `tokens`, with `gap` from one member to the next.
ValueRef occurrences(ValueRef tokens, ValueRef grams, int64_t gap) {
  const int64_t starts = tokens.dim(1) - (grams.dim(1) - 1) * gap;
  require(element_count(Dims{starts, grams.dim(0)}) <= int64_t{1} << 24, "has too many n-grams to compare each");
  ValueRef matches;
  for (int64_t member = 0; member < grams.dim(1); ++member) {
    const ValueRef seen = unsqueeze(slice(tokens, 1, member * gap, member * gap + starts), {1});
    matches = times(cast(equal(seen, with_rank(slice(grams, 1, member, member + 1), 3)), Type::f32), matches);
  }
  return reduce("ReduceSum", matches, {2});
}

// The pool lists all 1-grams, then all 2-grams and so on; ngram_counts says where each length begins.
ValueRefs tf_idf_by_comparing(const Node& node, Builder& b) {
  require(node.attributes.has("pool_int64s"), "needs integer tokens");
  const ValueRef tokens = with_rank(b.input(0), 2);
  const Dims& pool = node.attr<Dims>("pool_int64s");
  const Dims& columns = node.attr<Dims>("ngram_indexes");
  Dims bounds = node.attr<Dims>("ngram_counts");
  bounds.push_back(std::ssize(pool));
  require(std::ranges::is_sorted(bounds) && bounds.front() >= 0, "its ngram_counts do not match its pool");

  ValueRefs counts;
  for (int64_t length = 1; length < std::ssize(bounds); ++length) {
    const int64_t count = (bounds[length] - bounds[length - 1]) / length;
    if (count == 0) continue;
    const auto first = pool.begin() + bounds[length - 1];
    const ValueRef grams = b.table(tokens.type(), {count, length}, Dims(first, first + count * length));
    const bool is_counted =
        length >= node.attr<int64_t>("min_gram_length") && length <= node.attr<int64_t>("max_gram_length");
    const int64_t most_skipped = length == 1 ? 0 : node.attr<int64_t>("max_skip_count");
    ValueRef sum;
    for (int64_t skipped = 0; is_counted && skipped <= most_skipped && (length - 1) * (skipped + 1) < tokens.dim(1);
         ++skipped) {
      sum = plus(occurrences(tokens, grams, skipped + 1), sum);
    }
    counts.push_back(sum ? sum : b.full(Type::f32, {tokens.size(0), count}, 0));
  }
  const ValueRef all = concat(counts, 1);
  require(all.dim(1) == std::ssize(columns), "its ngram_indexes do not match its pool");
  AxisMap placement(all.dim(1), b.result().dim(-1));
  for (int64_t gram = 0; gram < all.dim(1); ++gram) {
    require(columns[gram] >= 0 && columns[gram] < placement.outputs(), "has a negative ngram_index");
    placement.add(columns[gram], gram, 1);
  }
  ValueRef y = placement.by_gathers(all, 1);
  const auto& mode = node.attr<std::string>("mode");
  const auto weights = node.attr<std::vector<float>>("weights", {});
  if (mode == "IDF") y = clip(y, 0, 1);
  if (mode != "TF" && !weights.empty()) {
    require(columns == sequence(0, std::ssize(weights)), "runtimes disagree on weights for reordered n-grams");
    y = y * reals(y, {1, std::ssize(weights)}, {weights.begin(), weights.end()});
  }
  return {reshape(y, b.result().shape())};
}

}  // namespace

Rules text_and_training_rules() {
  return {
      {"dropout-as-identity",
       {"Dropout"},
       Exactness::exact,
       "its input, and a mask that keeps everything",
       dropout_as_identity},
      {"tf-idf-by-comparing",
       {"TfIdfVectorizer"},
       Exactness::exact,
       "a comparison with every n-gram, and sums",
       tf_idf_by_comparing},
  };
}

}  // namespace onnxfit
