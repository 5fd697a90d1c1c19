// Any text after --shape, --set, --assume or --largest-constant either gives an Error or a value.
#include "driver/fit/arguments.hpp"

#include "passes/simplify/step_names.hpp"
#include "support/error.hpp"

namespace {

using namespace onnxfit;

Model with_inputs(const std::vector<std::pair<std::string, Fact>>& inputs) {
  Model model;
  for (const auto& [name, fact] : inputs) model.add_input(name, fact);
  return model;
}

template <class Parse>
bool accepts(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const Model models[] = {
      with_inputs({{"x", Fact::of(Type::f32, {Expr::symbol("n"), 3})}}),
      with_inputs({{"x:0", Fact::of(Type::i64, Dims{2})},
                   {"y", Fact::of(Type::boolean, {})},
                   {"s", Fact::of(Type::string, {})},
                   {"z", {.type = Type::f16}}}),
  };
  const std::string_view text(data, size);
  for (const Model& model : models) {
    accepts([&] { return parse_shape(text, model); });
    accepts([&] { return parse_constant(text, model); });
    accepts([&] { return parse_range(text, model); });
  }
  accepts([&] { return parse_byte_size(text); });
  return 0;
}
