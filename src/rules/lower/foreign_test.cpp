// The rules for operators from outside ONNX's main domain.
#include <fmt/format.h>

#include "rules/expectations_test.hpp"

namespace onnxfit::test {
namespace {

std::string in_domain(std::string_view domain, const std::string& graph) {
  return fmt::format(R"(<ir_version: 9, opset_import: ["" : 19, "{}" : 1]> {})", domain, graph);
}

/// The attributes of a few full trees of depth 2 on three features, with `prefix` before the lists of weights.
std::string random_forest(Rng& rng, const std::string& prefix, int64_t columns, double least_weight) {
  Dims trees, ids, if_true, if_false, leaf_trees, leaf_ids;
  std::vector<std::string> modes;
  for (int64_t tree = rng.between(0, 2); tree >= 0; --tree) {
    for (int64_t id = 0; id < 7; ++id) {
      trees.push_back(2 - tree), ids.push_back(id);
      if_true.push_back(id < 3 ? 2 * id + 1 : 0), if_false.push_back(id < 3 ? 2 * id + 2 : 0);
      modes.push_back(id >= 3 ? "\"LEAF\""
                              : fmt::format("\"BRANCH_{}\"", rng.one_of({"LEQ", "LEQ", "LT", "GT", "GTE", "NEQ"})));
      if (id >= 3) leaf_trees.push_back(2 - tree), leaf_ids.push_back(id);
    }
  }
  const int64_t nodes = std::ssize(ids), leaves = std::ssize(leaf_ids);
  return fmt::format(
      "nodes_treeids=[{0}], nodes_nodeids=[{1}], nodes_truenodeids=[{2}], nodes_falsenodeids=[{3}], nodes_modes=[{4}], "
      "nodes_featureids=[{5}], nodes_values=[{6}], nodes_missing_value_tracks_true=[{7}], "
      "{8}treeids=[{9}], {8}nodeids=[{10}], {8}ids=[{11}], {8}weights=[{12}]",
      listed(trees), listed(ids), listed(if_true), listed(if_false), fmt::join(modes, ","),
      listed(rng.ints(nodes, 0, 2)), listed(rng.reals(nodes, -1, 1)), listed(rng.ints(nodes, 0, 1)), prefix,
      listed(leaf_trees), listed(leaf_ids), listed(rng.ints(leaves, 0, columns - 1)),
      listed(rng.reals(leaves, least_weight, 1)));
}

std::vector<NamedTensors> samples_with_nan(Rng& rng) {
  std::vector<double> values = rng.reals(60);
  values[rng.between(0, 59)] = std::nan("");
  values[rng.between(0, 59)] = -infinity;
  return {{{"x", Tensor::from_doubles(Type::f32, {20, 3}, values)}}};
}

TEST(Trees, Regress) {
  for_seeds(16, [](Rng& rng) {
    const int64_t targets = rng.between(1, 2);
    const std::string forest = random_forest(rng, "target_", targets, -1), base = listed(rng.reals(targets));
    expect_rules(
        "tree-regressor-as-matmuls",
        in_domain(
            "ai.onnx.ml",
            fmt::format(
                R"(g (float[n,3] x) => (float[] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor<{}, n_targets={}, base_values=[{}], aggregate_function="{}">(x) }})",
                forest, targets, base, rng.one_of({"SUM", "AVERAGE"}))),
        samples_with_nan(rng));
  });
}

TEST(Trees, Classify) {
  for_seeds(24, [](Rng& rng) {
    const bool is_binary = rng.flip();
    const int64_t columns = is_binary ? 1 : 3;
    std::string forest = random_forest(rng, "class_", columns, rng.one_of({-1.0, 0.1}));
    if (rng.flip()) forest += fmt::format(", base_values=[{}]", listed(rng.reals(columns)));
    const char* transform = rng.flip() ? "NONE" : is_binary || rng.flip() ? "LOGISTIC" : "SOFTMAX";
    expect_rules("tree-classifier-as-matmuls",
                 in_domain("ai.onnx.ml", fmt::format(
                                             R"(g (float[20,3] x) => (int64[] label, float[] y) {{
          label, y = ai.onnx.ml.TreeEnsembleClassifier<{}, classlabels_int64s=[{}], post_transform="{}">(x) }})",
                                             forest, is_binary ? "0,1" : "4,7,9", transform)),
                 samples_with_nan(rng));
  });
}

TEST(Trees, ThatLeadInACircleAreDeclined) {
  EXPECT_TRUE(declines(rule_named("tree-regressor-as-matmuls"),
                       in_domain("ai.onnx.ml", R"(g (float[1,1] x) => (float[] y) {
    y = ai.onnx.ml.TreeEnsembleRegressor<nodes_treeids=[0], nodes_nodeids=[0], nodes_truenodeids=[0], nodes_falsenodeids=[0],
      nodes_modes=["BRANCH_LT"], nodes_featureids=[0], nodes_values=[0.5]>(x) })"),
                       "in a circle"));
}

TEST(LinearModels, AndWhatGoesBeforeThem) {
  const auto model = [](const std::string& outputs, const std::string& node) {
    return in_domain("ai.onnx.ml", fmt::format("g (float[n,3] x) => ({}) {{ {}(x) }}", outputs, node));
  };
  for_seeds(3, [&](Rng& rng) {
    const std::string weights = listed(rng.reals(6)), intercepts = listed(rng.reals(2));
    const std::string numbers = fmt::format(R"(coefficients=[{}], intercepts=[{}], post_transform="{}")", weights,
                                            intercepts, rng.one_of({"NONE", "SOFTMAX", "LOGISTIC"}));
    expect_rules("linear-model-as-matmul",
                 model("float[] y", "y = ai.onnx.ml.LinearRegressor<targets=2, " + numbers + ">"));
    expect_rules(
        "linear-model-as-matmul",
        model("int64[] l, float[] y", "l, y = ai.onnx.ml.LinearClassifier<classlabels_ints=[3,5], " + numbers + ">"));
  });
  expect_rules("scaler-as-arithmetic",
               model("float[] y", "y = ai.onnx.ml.Scaler<offset=[1.0,2.0,3.0], scale=[0.5,2.0,1.0]>"));
  const NamedTensors sample{{"x", Tensor::from_doubles(Type::f32, {3, 3}, {1, -4, 2, 0, 0, 0, -1, -2, -3})}};
  for (const std::string norm : {"MAX", "L1", "L2"})
    expect_rules("normalizer-as-arithmetic", model("float[] y", "y = ai.onnx.ml.Normalizer<norm=\"" + norm + "\">"),
                 {sample});
}

TEST(GroupQueryAttention, AtAnyFillOfItsCache) {
  for_seeds(12, [](Rng& rng) {
    const int64_t length = rng.one_of({1, 1, 3}), batch = length == 1 ? rng.between(1, 2) : 1, past = rng.between(0, 4);
    const int64_t room = past + rng.one_of({int64_t{0}, length + 2}), total = past + length;
    const bool is_packed = rng.flip();
    const auto random = [&](const Dims& dims) {
      return Tensor::from_doubles(Type::f32, dims, rng.reals(element_count(dims)));
    };
    Dims last(batch, total - 1);
    if (batch > 1) last[1] = rng.between(0, total - 1);
    const NamedTensors sample{{"x", random({batch, length, 64})},
                              {"k", random({batch, 1, room, 16})},
                              {"v", random({batch, 1, room, 16})},
                              {"cos", random({16, 8})},
                              {"sin", random({16, 8})},
                              {"last", int32s(last)}};
    const std::string options = fmt::format("do_rotary={:d}, rotary_interleaved={:d}, local_window_size={}",
                                            total % 3 != 0, rng.flip(), past == 3 ? 2 : -1);
    expect_rules(
        "group-query-attention",
        in_domain(
            "com.microsoft",
            fmt::format(
                R"(g (float[{0},{1},64] x, float[{0},1,{2},16] k, float[{0},1,{2},16] v, int32[{0}] last, float[16,8] cos, float[16,8] sin)
          => (float[] y, float[] keys, float[] values) <int32 total = {{{3}}}, int64[3] widths = {{32,16,16}}> {{
          {4}
          y, keys, values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, {5}>({6}, k, v, last, total, cos, sin) }})",
                batch, length, room, total, is_packed ? "" : "q, nk, nv = Split<axis=2>(x, widths)", options,
                is_packed ? R"(x, "", "")" : "q, nk, nv")),
        {sample});
  });
}

TEST(Inverse, OfSmallMatrices) {
  for_seeds(8, [](Rng& rng) {
    const int64_t size = rng.between(1, 4);
    std::vector<double> values = rng.reals(2 * size * size, -1, 1);
    for (int64_t i = 0; i < 2 * size; ++i) values[i * size + i % size] += 4;
    expect_rules(
        "inverse-by-cofactors",
        in_domain("com.microsoft",
                  fmt::format("g (float[2,{0},{0}] x) => (float[] y) {{ y = com.microsoft.Inverse(x) }}", size)),
        {{{"x", Tensor::from_doubles(Type::f32, {2, size, size}, values)}}});
  });
}

TEST(QLinearSoftmax, InFloats) {
  expect_rules("contrib-quantized-in-floats contrib-quantized-as-arithmetic",
               in_domain("com.microsoft", R"(g (uint8[2,4] x) => (uint8[] y)
    <float step = {0.05}, uint8 middle = {128}, float fine = {0.00390625}, uint8 low = {0}> {
    y = com.microsoft.QLinearSoftmax<axis=1, opset=13>(x, step, middle, fine, low) })"));
}

/// ONNX Runtime lacks mmcv's operators, so the result is held against the ONNX node that they are documented to equal.
void expect_equals(std::string_view rule, const std::string& ports, const std::string& foreign,
                   const std::string& standard) {
  Model model = model_of(in_domain("mmdeploy", fmt::format("g {} {{ {} }}", ports, foreign)));
  try_rule(rule_named(rule), model.graph->nodes().back(), {}).value().commit();
  model.opset = 20;
  EXPECT_TRUE(computes_the_same(fmt::format("g {} {{ {} }}", ports, standard), model));
}

TEST(Mmcv, AsOnnxOperators) {
  const std::string ports =
      "(float[1,4,5,6] x, float[1,16,3,5] offsets, float[1,8,3,5] mask, float[2,4,2,2] w) => (float[] y)";
  const std::string theirs = "<stride=[2,1], padding=[1,0], deform_groups=2>",
                    ours = "<strides=[2,1], pads=[1,0,1,0], offset_group=2>";
  expect_equals("mmcv-deform-conv", ports, "y = mmdeploy.MMCVModulatedDeformConv2d" + theirs + "(x, offsets, mask, w)",
                "y = DeformConv" + ours + "(x, w, offsets, , mask)");
  expect_equals("mmcv-deform-conv", ports, "y = mmdeploy.MMCVDeformConv2d" + theirs + "(x, offsets, w)",
                "y = DeformConv" + ours + "(x, w, offsets)");
  expect_equals("mmcv-roi-align",
                "(float[2,1,6,6] x) => (float[] y) <float[1,5] r = {1,0.5,1,4,5}, float[1,4] box = {0.5,1,4,5}, "
                "int64[1] i = {1}>",
                "y = mmdeploy.MMCVRoiAlign<output_height=2, output_width=3, aligned=1>(x, r)",
                "y = RoiAlign<output_height=2, output_width=3>(x, box, i)");
  expect_equals("mmcv-grid-sampler", "(float[1,2,4,4] x, float[1,3,2,2] grid) => (float[] y)",
                "y = mmdeploy.grid_sampler<padding_mode=1, align_corners=1>(x, grid)",
                R"(y = GridSample<padding_mode="border", align_corners=1>(x, grid))");
}

}  // namespace
}  // namespace onnxfit::test
