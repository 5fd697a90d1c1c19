#include "runtime/interface.hpp"

#include "helpers/testing.hpp"
#include "runtime/record.hpp"

namespace onnxfit {
namespace {

Tensor numbers(Type type, const std::vector<double>& values) {
  return Tensor::from_doubles(type, {std::ssize(values)}, values);
}

Interface taking(Type type, Range bounds = {}) {
  return {.inputs = {{.name = "x", .declared = {.type = type, .shape = Shape{Expr(2)}, .bounds = bounds}}}};
}

TEST(Interface, AlignsAxesOfSizeOne) {
  const Expr n = Expr::symbol("n");
  EXPECT_EQ(aligned({5, 3}, {1, n, 3}), (Dims{1, 5, 3}));
  EXPECT_EQ(aligned({1, 3}, {1, n, 3}), (Dims{1, 1, 3}));
  EXPECT_EQ(aligned({1, 5}, {n}), (Dims{5}));
  EXPECT_EQ(aligned({}, Shape(Dims{1})), (Dims{1}));
  EXPECT_EQ(aligned({2, 3}, Shape(Dims{3, 2})), std::nullopt);
}

TEST(Interface, RefusesValuesThatAnInputCannotHold) {
  EXPECT_EQ(admit({{"x", numbers(Type::f64, {0, 255})}}, taking(Type::u8))->at("x"), numbers(Type::u8, {0, 255}));
  EXPECT_EQ(admit({{"x", numbers(Type::i64, {1, 256})}}, taking(Type::u8)).error(),
            "takes 'x' as uint8, and was given the value 256");
  EXPECT_FALSE(admit({{"x", numbers(Type::f32, {1, 0.5})}}, taking(Type::i32)));
  EXPECT_FALSE(admit({{"x", numbers(Type::i64, {1, 0x1p24 + 1})}}, taking(Type::f32)));
  EXPECT_FALSE(admit({{"x", numbers(Type::f64, {1, 1e300})}}, taking(Type::f32)));
  EXPECT_TRUE(admit({{"x", numbers(Type::f64, {0.1, -infinity})}}, taking(Type::f32)));
}

TEST(Interface, HoldsAnInputToItsRecordedRange) {
  const Interface recorded = decode_record(encode_record(taking(Type::f32, {-infinity, 0.1})), "m.onnx");
  EXPECT_TRUE(admit({{"x", numbers(Type::f32, {-5, 0.1})}}, recorded));
  EXPECT_FALSE(admit({{"x", numbers(Type::f32, {-5, 0.2})}}, recorded));
  EXPECT_FALSE(admit({{"x", numbers(Type::f32, {0, -infinity})}}, taking(Type::f32, finite_floats)));
}

TEST(Interface, UsesOrRefusesEveryArray) {
  Interface frozen = taking(Type::f32);
  frozen.frozen["gain"] = numbers(Type::f32, {0.1});
  const Interface recorded = decode_record(encode_record(frozen), "m.onnx");
  EXPECT_EQ(admit({{"gain", numbers(Type::f64, {0.1})}}, recorded), NamedTensors());
  EXPECT_FALSE(admit({{"gain", numbers(Type::f32, {3})}}, recorded));
  EXPECT_EQ(admit({{"arr_0", numbers(Type::f32, {1, 2})}}, recorded).error(),
            "has no input 'arr_0'; its inputs are: x");
}

TEST(Interface, CropsByTheRecordAndNotByNames) {
  const NamedTensors results{{"y", numbers(Type::f32, {7, 0})}, {"y_shape", numbers(Type::i32, {1})}};
  EXPECT_EQ(outputs_among(results, {.outputs = {{"y"}}})->at("y"), numbers(Type::f32, {7, 0}));
  EXPECT_EQ(outputs_among(results, {.outputs = {{"y"}}, .padded = {"y"}})->at("y"), numbers(Type::f32, {7}));
}

}  // namespace
}  // namespace onnxfit
