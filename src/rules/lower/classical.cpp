// The models of ai.onnx.ml, as scikit-learn's and XGBoost's converters write them. Where ONNX's text leaves a case
// open, as it does for two classes, these follow ONNX Runtime.
#include <algorithm>
#include <map>
#include <ranges>

#include "rules/lower/layers.hpp"
#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {
namespace {

using Reals = std::vector<double>;

Reals reals_of(const Node& node, const std::string& name) {
  require(!node.attributes.has(name + "_as_tensor"), "has its numbers in double precision");
  const auto given = node.attr<std::vector<float>>(name, {});
  return {given.begin(), given.end()};
}

/// Empty if it is left out.
ValueRef vector_of(const Node& node, const std::string& name, ValueRef like) {
  const Reals values = reals_of(node, name);
  return values.empty() ? ValueRef() : reals(like, {std::ssize(values)}, values);
}

/// [samples, features]
ValueRef samples_of(Builder& b) {
  require(b.input(0).type() != Type::f64, "computes in double precision");
  return with_rank(cast(b.input(0), Type::f32), 2);
}

ValueRef transformed(const Node& node, ValueRef scores) {
  const auto transform = node.attr<std::string>("post_transform", "NONE");
  require(transform == "NONE" || transform == "LOGISTIC" || transform == "SOFTMAX", "ends in " + transform);
  if (transform == "SOFTMAX") return scores.builder().op("Softmax", {scores}, {{"axis", 1}});
  return transform == "LOGISTIC" ? unary("Sigmoid", scores) : scores;
}

ValueRef label_at(const Dims& labels, ValueRef positions) {
  require(!labels.empty(), "has strings for labels");
  return labels == sequence(0, std::ssize(labels)) ? positions : gather(positions.builder().ints(labels), positions);
}

ValueRef best_of(ValueRef scores) { return scores.builder().op("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}}); }

ValueRefs scaler_as_arithmetic(const Node& node, Builder& b) {
  const ValueRef x = reshape(samples_of(b), b.result().shape()), offset = vector_of(node, "offset", x);
  return {times(offset ? x - offset : x, vector_of(node, "scale", x))};
}

// A row whose norm is 0 stays as it is. "MAX" is the largest value, with its sign.
ValueRefs normalizer_as_arithmetic(const Node& node, Builder& b) {
  const ValueRef x = samples_of(b);
  const auto kind = node.attr<std::string>("norm", "MAX");
  const ValueRef norm = reduce(kind == "MAX" ? "ReduceMax" : kind == "L1" ? "ReduceL1" : "ReduceL2", x, {1}, true);
  return {reshape(x / (norm + as_number(equal(norm, 0))), b.result().shape())};
}

ValueRefs linear_model_as_matmul(const Node& node, Builder& b) {
  const ValueRef x = samples_of(b), weights = vector_of(node, "coefficients", x);
  require(weights && x.dim(1) > 0 && weights.count() % x.dim(1) == 0, "needs a weight for each feature");
  const ValueRef columns = swap_last_axes(reshape(weights, {weights.count() / x.dim(1), x.dim(1)}));
  const ValueRef scores = plus(matmul(x, columns), vector_of(node, "intercepts", x));
  require(scores.dim(1) > 1 || node.attr<std::string>("post_transform", "NONE") == "NONE", "transforms a single score");
  if (node.op == "LinearRegressor") return {transformed(node, scores)};
  const Dims labels = node.attr<Dims>("classlabels_ints", {});
  require(scores.dim(1) > 1, "has one score for two classes");
  return {label_at(labels, best_of(scores)), transformed(node, scores)};
}

/// The trees of an ensemble as tables, each tree padded to the same numbers of tests and leaves.
///
/// With a test's outcome as 0 or 1, a leaf is reached where  outcomes . signs - (its true branches - 1)  is 1. For any
/// other leaf that is 0 or less. A sign is 1 for a test on the way that has to hold, and -1 for one that has to fail.
class Forest {
 public:
  Forest(const Node& node, Builder& b)
      : b_(b),
        modes_(node.attr<std::vector<std::string>>("nodes_modes", {})),
        tree_ids_(node.attr<Dims>("nodes_treeids", {})),
        features_(node.attr<Dims>("nodes_featureids", {})),
        if_true_(node.attr<Dims>("nodes_truenodeids", {})),
        if_false_(node.attr<Dims>("nodes_falsenodeids", {})),
        nan_is_true_(node.attr("nodes_missing_value_tracks_true", Dims(modes_.size()))),
        thresholds_(reals_of(node, "nodes_values")) {
    const Dims ids = node.attr<Dims>("nodes_nodeids", {});
    for (const size_t size : {tree_ids_.size(), features_.size(), if_true_.size(), if_false_.size(),
                              nan_is_true_.size(), thresholds_.size(), ids.size()})
      require(size == modes_.size() && size > 0, "its lists of nodes differ in length");
    for (size_t row = 0; row < ids.size(); ++row) rows_[{tree_ids_[row], ids[row]}] = row;
    for (size_t row = 0; row < ids.size(); ++row) {
      if (row == 0 || tree_ids_[row] != tree_ids_[row - 1]) add_tree(row);
    }
  }

  int64_t tree_count() const { return std::ssize(trees_); }

  /// [samples, trees * leaves]: 1 for each tree's leaf.
  ValueRef leaves_reached(ValueRef x) const {
    b_.afford_constant(Type::f32, tree_count() * tests_ * leaves_);
    Reals signs(tree_count() * tests_ * leaves_), needed(tree_count() * leaves_, 1);
    for (const auto [position, tree] : std::views::enumerate(trees_)) {
      for (const auto [column, leaf] : std::views::enumerate(tree.leaves)) {
        for (const auto& [test, holds] : leaf.way)
          signs[(position * tests_ + test) * leaves_ + column] = holds ? 1 : -1;
        needed[position * leaves_ + column] =
            static_cast<double>(std::ranges::count(leaf.way | std::views::values, true)) - 1;
      }
    }
    const ValueRef by_tree = transpose(reshape(outcomes(x), {x.size(0), tree_count(), tests_}), {1, 0, 2});
    const ValueRef votes = matmul(by_tree, reals(x, {tree_count(), tests_, leaves_}, signs));
    const ValueRef reached = unary("Relu", votes - reals(x, {tree_count(), 1, leaves_}, needed));
    return promise(reshape(transpose(reached, {1, 0, 2}), {x.size(0), tree_count() * leaves_}), {0, 1, true, true});
  }

  /// [trees * leaves, columns], from the lists of the node whose names start with `prefix`.
  ValueRef leaf_table(const Node& node, const std::string& prefix, const Reals& values, int64_t columns) const {
    const Dims trees = node.attr<Dims>(prefix + "treeids", {}), ids = node.attr<Dims>(prefix + "nodeids", {});
    const Dims places = node.attr<Dims>(prefix + "ids", {});
    require(trees.size() == values.size() && ids.size() == values.size() && places.size() == values.size(),
            "its lists of weights differ in length");
    b_.afford_constant(Type::f32, tree_count() * leaves_ * columns);
    Reals table(tree_count() * leaves_ * columns);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto leaf = leaf_places_.find(row_of(trees[i], ids[i]));
      require(leaf != leaf_places_.end() && places[i] >= 0 && places[i] < columns, "has a weight that is no leaf's");
      table[(leaf->second.first * leaves_ + leaf->second.second) * columns + places[i]] += values[i];
    }
    return b_.constant(Tensor::from_doubles(Type::f32, {tree_count() * leaves_, columns}, table));
  }

  /// [samples, columns]: whether one of the leaves reached has a weight for the column.
  ValueRef has_votes(const Node& node, const std::string& prefix, ValueRef reached, int64_t columns) const {
    const Reals ones(node.attr<Dims>(prefix + "ids", {}).size(), 1);
    return greater(matmul(reached, leaf_table(node, prefix, ones, columns)), 0);
  }

 private:
  struct Leaf {
    size_t row;
    /// The tests before it, by their place in the tree, and whether each has to hold.
    std::vector<std::pair<int64_t, bool>> way;
  };
  struct Tree {
    std::vector<size_t> tests;
    std::vector<Leaf> leaves;
  };

  size_t row_of(int64_t tree, int64_t id) const {
    const auto found = rows_.find({tree, id});
    require(found != rows_.end(), "refers to a node that it does not have");
    return found->second;
  }

  void add_tree(size_t root) {
    Tree& tree = trees_.emplace_back();
    for (std::vector<Leaf> open{{root}}; !open.empty();) {
      Leaf at = std::move(open.back());
      open.pop_back();
      if (modes_[at.row] == "LEAF") {
        require(leaf_places_.try_emplace(at.row, tree_count() - 1, std::ssize(tree.leaves)).second,
                "has two ways to one leaf");
        tree.leaves.push_back(std::move(at));
        continue;
      }
      require(at.way.size() < deepest, "has a tree that is too deep");
      for (const bool holds : {true, false}) {
        open.push_back({row_of(tree_ids_[root], (holds ? if_true_ : if_false_)[at.row]), at.way});
        open.back().way.emplace_back(std::ssize(tree.tests), holds);
      }
      tree.tests.push_back(at.row);
      require(tree.tests.size() <= modes_.size(), "has branches that lead in a circle");
    }
    tests_ = std::max(tests_, std::ssize(tree.tests));
    leaves_ = std::max(leaves_, std::ssize(tree.leaves));
  }

  /// One number for each test of each tree, and 0 in the padding.
  template <class Number>
  std::vector<Number> for_each_test(const auto& number_of_row) const {
    std::vector<Number> numbers(tree_count() * tests_);
    for (const auto [position, tree] : std::views::enumerate(trees_))
      std::ranges::transform(tree.tests, numbers.begin() + position * tests_, number_of_row);
    return numbers;
  }

  /// [samples, trees * tests]
  ValueRef outcomes(ValueRef x) const {
    static const std::map<std::string, std::string_view> comparisons = {
        {"BRANCH_LEQ", "LessOrEqual"}, {"BRANCH_LT", "Less"},  {"BRANCH_GTE", "GreaterOrEqual"},
        {"BRANCH_GT", "Greater"},      {"BRANCH_EQ", "Equal"}, {"BRANCH_NEQ", "Equal"}};
    const auto table = [&](const auto& number_of_row) {
      return reals(x, {tree_count() * tests_}, for_each_test<double>(number_of_row));
    };
    const Dims features = for_each_test<int64_t>([&](size_t row) { return features_[row]; });
    require(std::ranges::min(features) >= 0 && std::ranges::max(features) < x.dim(1),
            "tests a feature that it does not have");
    const ValueRef tested = gather(x, features, 1), thresholds = table([&](size_t row) { return thresholds_[row]; });
    std::set<std::string> used(modes_.begin(), modes_.end());
    used.erase("LEAF");
    ValueRef outcomes = used.empty() ? b_.full(Type::f32, tested.shape(), 0) : ValueRef();
    for (const std::string& mode : used) {
      require(comparisons.contains(mode), "has an unknown kind of test");
      ValueRef holds = as_number(binary(comparisons.at(mode), tested, thresholds));
      if (mode == "BRANCH_NEQ") holds = 1 - holds;
      outcomes =
          plus(used.size() == 1 ? holds : holds * table([&](size_t row) { return modes_[row] == mode; }), outcomes);
    }
    if (!may_be_nan(x) || !std::ranges::contains(nan_is_true_, 1)) return outcomes;
    return maximum(outcomes,
                   as_number(unary("IsNaN", tested)) * table([&](size_t row) { return nan_is_true_[row] == 1; }));
  }

  static constexpr size_t deepest = 256;

  Builder& b_;
  std::vector<std::string> modes_;
  Dims tree_ids_, features_, if_true_, if_false_, nan_is_true_;
  Reals thresholds_;
  std::map<std::pair<int64_t, int64_t>, size_t> rows_;
  /// The tree of a leaf's row, and its place there.
  std::map<size_t, std::pair<int64_t, int64_t>> leaf_places_;
  std::vector<Tree> trees_;
  int64_t tests_ = 1, leaves_ = 1;
};

ValueRefs tree_regressor_as_matmuls(const Node& node, Builder& b) {
  const auto aggregate = node.attr<std::string>("aggregate_function", "SUM");
  require(aggregate == "SUM" || aggregate == "AVERAGE", "takes the extreme of its trees");
  require(node.attr<std::string>("post_transform", "NONE") == "NONE" || b.result().dim(1) > 1,
          "transforms a single score");
  const Forest forest(node, b);
  const int64_t targets = b.result().dim(1);
  const ValueRef x = samples_of(b), reached = forest.leaves_reached(x), base = vector_of(node, "base_values", x);
  ValueRef sums = matmul(reached, forest.leaf_table(node, "target_", reals_of(node, "target_weights"), targets));
  if (aggregate == "AVERAGE") sums = sums / static_cast<double>(forest.tree_count());
  if (!base || targets == 1) return {transformed(node, plus(sums, base))};
  // A sum that no leaf has added to does not get its base value either.
  return {transformed(node, sums + base * as_number(forest.has_votes(node, "target_", reached, targets)))};
}

/// Converters give two classes one score: a probability if no weight is negative, and else a margin.
ValueRefs of_two_classes(const Node& node, const Dims& labels, ValueRef score, bool is_probability) {
  const auto transform = node.attr<std::string>("post_transform", "NONE");
  require(transform == "NONE" || transform == "LOGISTIC", "ends in " + transform);
  const ValueRef label = label_at(labels, cast(greater(flatten(score), is_probability ? 0.5 : 0), Type::i64));
  const ValueRef against = is_probability && transform == "NONE" ? 1 - score : -score;
  return {label, transformed(node, concat({against, score}, 1))};
}

ValueRefs tree_classifier_as_matmuls(const Node& node, Builder& b) {
  const Dims labels = node.attr<Dims>("classlabels_int64s", {});
  const Reals weights = reals_of(node, "class_weights");
  require(labels.size() >= 2 && !weights.empty(), "needs at least two classes, with numbers for labels");
  const Forest forest(node, b);
  const ValueRef x = samples_of(b), reached = forest.leaves_reached(x), base = vector_of(node, "base_values", x);
  const int64_t columns = labels.size() == 2 ? 1 : std::ssize(labels);
  require(!base || base.count() == columns, "needs one base value for each score");
  const ValueRef scores = plus(matmul(reached, forest.leaf_table(node, "class_", weights, columns)), base);
  const double least = std::ranges::min(weights);
  if (columns == 1) return of_two_classes(node, labels, scores, least >= 0);
  if (base || least > 0) return {label_at(labels, best_of(scores)), transformed(node, scores)};
  // A class that no leaf has voted for does not win, even against negative scores.
  const ValueRef standing = where(forest.has_votes(node, "class_", reached, columns), scores, -infinity);
  return {label_at(labels, best_of(standing)), transformed(node, scores)};
}

}  // namespace

Rules classical_rules() {
  using enum Exactness;
  return {
      {"scaler-as-arithmetic", {"ai.onnx.ml.Scaler"}, rounding, "Sub and Mul", scaler_as_arithmetic},
      {"normalizer-as-arithmetic",
       {"ai.onnx.ml.Normalizer"},
       rounding,
       "a reduction and a Div",
       normalizer_as_arithmetic},
      {"linear-model-as-matmul",
       {"ai.onnx.ml.LinearClassifier", "ai.onnx.ml.LinearRegressor"},
       rounding,
       "a MatMul",
       linear_model_as_matmul},
      {"tree-regressor-as-matmuls",
       {"ai.onnx.ml.TreeEnsembleRegressor"},
       rounding,
       "all its tests at once, and two MatMuls",
       tree_regressor_as_matmuls},
      {"tree-classifier-as-matmuls",
       {"ai.onnx.ml.TreeEnsembleClassifier"},
       rounding,
       "all its tests at once, and two MatMuls",
       tree_classifier_as_matmuls},
  };
}

}  // namespace onnxfit
