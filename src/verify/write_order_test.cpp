#include "verify/write_order.hpp"

#include "helpers/testing.hpp"

namespace onnxfit {
namespace {

TEST(WriteOrder, MattersOnlyWhereAPlaceIsWrittenTwice) {
  const Model model = test::model_of(
      "g (int64[2] i) => (float[3] y) <float[3] x = {0,0,0}, float[2] u = {1,2}> { y = ScatterElements(x, i, u) }");
  const std::vector<NamedTensors> inputs = {{{"i", Tensor::list({0, 2})}}, {{"i", Tensor::list({1, 1})}}};
  const Session session = Session::of(model);
  EXPECT_EQ(depending_on_write_order(model, inputs, {session.run(inputs[0]), session.run(inputs[1])}),
            std::set<size_t>{1});
}

}  // namespace
}  // namespace onnxfit
