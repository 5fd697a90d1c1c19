#include <fmt/format.h>

#include <deque>

#include "driver/survey/cost_fit.hpp"
#include "helpers/fake_compiler.hpp"
#include "helpers/testing.hpp"
#include "onnxfit/check.hpp"
#include "onnxfit/compilers.hpp"
#include "onnxfit/fix.hpp"
#include "support/error.hpp"
#include "target/target.hpp"

namespace onnxfit::test {
namespace {

TEST(CostFit, LearnsThatOneOperatorIsDearAndAnotherFree) {
  std::deque<Model> models;
  std::vector<Forms> graphs;
  const auto form = [&](int64_t size, const char* body) {
    return models.emplace_back(model_of(fmt::format("g (float[{}] x) => (y) {{ {} }}", size, body))).graph.get();
  };
  for (int64_t size = 100; size < 4000; size += 100) {
    const auto figure = [&](double passes) { return 50 + passes * static_cast<double>(size); };
    graphs.push_back({{form(size, "y = Exp(x)"), figure(9)},
                      {form(size, "a = Neg(x)  b = Abs(a)  y = Neg(b)"), figure(1)},
                      {form(size, "a = Abs(x)  y = Abs(a)"), figure(2)}});
  }
  const CostModel costs = fitted_costs({}, graphs);
  const auto cost_of = [&](const char* body) { return costs.of(*form(9000, body)); };
  EXPECT_GT(cost_of("y = Exp(x)"), 5 * cost_of("y = Abs(x)"));
  EXPECT_LT(cost_of("y = Neg(x)"), 0.4 * cost_of("y = Abs(x)"));
}

class Costs : public ::testing::Test {
 protected:
  Costs() {
    write_file(folder_ / "compilers.toml", "[counting]\nworker = 'counter.build'");
    write_file(folder_ / "counter.py", "def build(job):\n  job.report(bytes=len(open(job.model, 'rb').read()))\n");
    write_file(target_, "extends = 'opset-17'\ncompiler = 'counting'\noperators.drop = ['Det', 'Mish']");
  }

  TemporaryFolder folder_;
  Path target_ = folder_ / "chip.toml", model_ = folder_ / "model.onnx", output_ = folder_ / "costs.toml";
};

TEST_F(Costs, ASurveyWritesATableInPlaceOfItsLast) {
  const SurveyRequest request{.target = target_, .output = output_, .compiler = {PYTHON}, .graphs = 6};
  const CostSurveyResult result = survey_costs(request);
  EXPECT_EQ(std::tuple(result.figure, result.graphs), std::tuple("bytes", 6));
  EXPECT_GE(result.forms, 12);
  EXPECT_TRUE(find_target(output_).costs.is_measured());
  survey_costs(request);
  const std::string text = read_file(output_);
  EXPECT_EQ(text.find("[cost]"), text.rfind("[cost]"));
}

TEST_F(Costs, ACompilerWithNoFiguresIsAnError) {
  const FakeCompiler silent("");
  EXPECT_THROW(survey_costs({.target = target_, .output = output_, .compiler = silent.choice(), .graphs = 1}), Error);
  EXPECT_FALSE(exists(output_));
}

TEST_F(Costs, ATableOfOneModelHasThemForEachTarget) {
  write_model("g (float[100] x) => (float[100] y) { a = Relu(x)  b = Mish(a)  y = Add(b, x) }", model_);
  const auto results = check_all({model_}, {target_, target_}, {}, CompilerChoice{PYTHON}).results[0];
  const Estimate& estimate = results[1].estimate.value();
  EXPECT_GT(estimate.fitted.nodes, 3);
  EXPECT_GT(estimate.extra_work, 0);
  EXPECT_EQ(estimate.fitted.operators[0].op, "Mish");
  EXPECT_EQ(estimate.measured.value().figures.at(0).first, "bytes");
  const auto as_it_is = check_all({model_}, {"opset-21", "myriad"}).results[0];
  EXPECT_EQ(std::tuple(as_it_is[0].estimate->fitted.peak_bytes, as_it_is[0].estimate->extra_work), std::tuple(1200, 0));
}

TEST_F(Costs, ABlockedModelHasTheHostsShare) {
  write_model("g (float[9,9] x) => (float y) { a = MatMul(x, x)  b = Relu(a)  y = Det(b) }", model_);
  const Estimate estimate = check_all({model_}, {target_, target_}).results[0][0].estimate.value();
  EXPECT_EQ(estimate.fitted.nodes, 2);
  EXPECT_TRUE(estimate.host_share > 0.1 && estimate.host_share < 0.5) << estimate.host_share;
}

TEST_F(Costs, AModelThatFitsAlreadyGains) {
  write_model(R"(g (float[1,8,9,9] x) => (float[1,81,8] y) <int64[3] rows = {1,8,81}> {
    a = Transpose<perm = [0,1,3,2]>(x)  b = Reshape(a, rows)  c = Transpose<perm = [0,2,1]>(b)  y = Relu(c) })",
              model_);
  const FixResult result = fix({model_, "opset-21", folder_ / "out.onnx"});
  EXPECT_TRUE(result.original.fits);
  EXPECT_LT(result.extra_work, -0.1);
}

}  // namespace
}  // namespace onnxfit::test
