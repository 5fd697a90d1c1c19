#include "ops/evaluate.hpp"

#include <fmt/format.h>

#include "helpers/testing.hpp"

namespace onnxfit::test {
namespace {

std::string model_text(std::string_view type, std::string_view call) {
  return fmt::format(R"(g (float unused) => ({}[] y)
      <float[2,3,4] x = {{1.5,-2.5,3,4,0.1,-6,7,8,9,-10,11,12,13,14,0,16,17,-18,19,20,20,22,23,0.5}},
       float[4] v = {{0.3,-2,3,4}}, float[2] p = {{-1,5}}, float[2,1] u = {{7,8}}, float half = {{0.5}}, float nine = {{9}},
       int64[4] n = {{-7,7,9007199254740993,0}}, int64[4] d = {{2,-2,3,5}}, bool[4] m = {{1,0,0,1}},
       int8[2,2] q = {{-128,3,127,0}}, int8[2] z = {{1,-2}}, uint8[2] w = {{200,3}}, uint8[2] s = {{1,2}},
       int64[2] ends = {{-1,0}}, int64[2] starts = {{-1,1}}, int64[2] stops = {{-99,9}}, int64[2] steps = {{-2,1}},
       int64[3] three = {{2,1,3}}, int64[6] pads = {{0,2,-1,1,0,2}}, int64 one = {{1}}, int64 five = {{5}},
       int64[2,3] tuples = {{1,-1,0,1,2,0}}, int64[1,2,2] picks = {{0,-1,2,1}}, int64[2,1] twice = {{1,1}},
       int64[2] size = {{3,4}}, int64[4] image = {{1,4,2,3}}, int64[2] far = {{0,4}}>
      {{ {} }})",
                     type, call);
}

/// Replaces the last node by what evaluate() gives for it.
bool fold_last(Model& model) {
  Node& node = model.graph->nodes().back();
  const auto results = evaluate(node);
  if (!results) return false;
  for (size_t i = 0; i < results->size(); ++i)
    node.output(i)->replace_uses_with(model.graph->add_constant((*results)[i]));
  model.graph->erase(node);
  return true;
}

void expect_like_the_runtime(std::string_view type, std::initializer_list<std::string> calls) {
  for (const std::string& call : calls) {
    const std::string text = model_text(type, call.contains("y =") ? call : "y = " + call);
    Model model = model_of(text);
    ASSERT_TRUE(fold_last(model)) << call;
    EXPECT_TRUE(computes_the_same(text, model, {{{"unused", Tensor::filled(Type::f32, {}, 0)}}}));
  }
}

TEST(Evaluate, MovesData) {
  expect_like_the_runtime(
      "float", {"Transpose <perm = [2,0,1]> (x)", "Transpose(x)", "Slice(x, starts, stops, ends, steps)",
                "Concat <axis = 1> (x, x)", "a, y = Split <axis = 1, num_outputs = 2> (x)", "Tile(x, three)",
                "Expand(v, size)", "Flatten(x)", "Pad(x, pads, half)", "Pad <mode = \"edge\"> (x, pads)",
                "Pad <mode = \"reflect\"> (x, pads)", "Trilu(x, one)", "Trilu <upper = 0> (x)", "Where(m, x, half)",
                "r = Reshape(x, image)  y = DepthToSpace <blocksize = 2> (r)"});
}

TEST(Evaluate, GathersAndScatters) {
  expect_like_the_runtime("float", {"Gather <axis = 1> (x, picks)", "GatherElements <axis = 1> (x, picks)",
                                    "GatherND(x, tuples)", "GatherND <batch_dims = 1> (x, twice)",
                                    "ScatterND(x, tuples, p)", "ScatterND <reduction = \"add\"> (x, tuples, p)",
                                    "r = Flatten(x)  y = ScatterElements <reduction = \"max\"> (r, twice, u)"});
}

TEST(Evaluate, Generates) {
  expect_like_the_runtime("float", {"ConstantOfShape(size)", "Range(half, nine, half)",
                                    "OneHot <axis = 0> (tuples, five, p)", "EyeLike <k = -1> (u)"});
}

TEST(Evaluate, ComputesWithFloats) {
  expect_like_the_runtime(
      "float", {"Add(x, v)", "Div(v, nine)", "Max(x, v, half)", "Mod <fmod = 1> (x, v)", "Round(x)", "Sign(x)",
                "Erf(x)", "Pow(x, nine)", "Clip(x, half, nine)", "Cast <to = 1> (d)", "DequantizeLinear(q, p, z)",
                "ReduceMean(x, ends)", "ReduceMax <keepdims = 0> (x)", "CumSum <reverse = 1, exclusive = 1> (x, one)"});
}

TEST(Evaluate, ComputesWithIntegersExactly) {
  expect_like_the_runtime("int64",
                          {"Mul(n, d)", "Div(n, d)", "Mod(n, d)", "BitwiseXor(n, d)", "Abs(n)", "Cast <to = 7> (x)",
                           "ArgMax <axis = 2, select_last_index = 1> (x)", "ArgMin <axis = 1> (x)", "ReduceProd(d)"});
  expect_like_the_runtime("uint8", {"Add(w, w)", "BitShift <direction = \"LEFT\"> (w, s)"});
  expect_like_the_runtime("bool", {"Less(n, d)", "GreaterOrEqual(x, v)", "Xor(m, m)", "Not(m)"});
}

TEST(Evaluate, GivesNothingWhereTheNodeWouldFail) {
  for (const char* call : {"y = Div(d, n)", "y = Gather(d, far)"}) {
    Model model = model_of(model_text("int64", call));
    EXPECT_FALSE(fold_last(model)) << call;
  }
}

}  // namespace
}  // namespace onnxfit::test
