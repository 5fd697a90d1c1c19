// Any text either gives an Error or a target that can be asked about a node.
#include "target/target.hpp"

#include "support/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace onnxfit;
  Model model;
  Value* x = model.add_input("x", Fact::of(Type::f32, Dims{2, 3}));
  const Node& node = model.graph->add("Add", {x, x});
  node.output()->fact = x->fact;
  try {
    const Target target = parse_target({data, size}, "fuzzed.toml");
    target.causes(node, {.opset = target.preferred_opset});
    target.input_causes(*x);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
