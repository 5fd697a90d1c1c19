#include "onnxfit/manual.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "passes/legalize/legalize.hpp"
#include "rules/optimize/optimizations.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace onnxfit {

std::vector<CodeEntry> diagnostic_codes() {
  return {
      {"unsupported-op", "The target has no such operator, or would leave it to the CPU.",
       "`fix` builds it from operators that the target has. If no rule can, `split` leaves it to the host."},
      {"unsupported-type", "The target has the operator, but not for this element type.",
       "`fix` computes it in another type where the range of its values shows that to be exact. If the range is not "
       "known, bound the input that it comes from with `--assume NAME:LOW..HIGH`."},
      {"unsupported-form",
       "The target has the operator, but not with this rank, size, attribute or run-time operand, or not next to these "
       "neighbours.",
       "`fix` writes it in another form. Many forms need static sizes, which `--shape` gives, or a constant operand, "
       "which `--set` makes of an input."},
      {"wrong-result",
       "The compiler takes the node without a word and computes something else, on all data or on some.",
       "`fix` rewrites it like a refused node."},
      {"compiler-stall", "The compiler takes minutes or hours over this form, or crashes on it, and names no node.",
       "`fix` writes an equal form that compiles quickly."},
      {"open-shape", "An input has an axis with no fixed size, and the target needs one.",
       "Give the sizes that you will use with `--shape NAME:1,3,224,224`. `onnxfit shapes` says which sizes work."},
      {"data-dependent-shape",
       "The size of a result depends on the values of a tensor, as after a mask, a threshold or NMS. One entry stands "
       "for all the later nodes that have this size.",
       "`fix` keeps the largest possible size and masks the rows that do not count; an output of such a size is "
       "padded. "
       "`--max-rows` lowers that size, and `split` leaves the selection to the host."},
      {"shape-tensor",
       "The node computes a tensor whose values decide a shape, and the target allows only some operators there.",
       "`fix` works the sizes out and computes them again from allowed operators. `--shape` removes the computation."},
      {"opset", "The target does not read the model's opset, or a node has no spelling in an opset that it reads.",
       "`fix` saves the model at an opset that the target reads, and rewrites what that opset cannot express."},
      {"file-form",
       "The target does not read a feature of the file: its IR version, external data, local functions, or its names.",
       "`fix` saves a file without it."},
      {"interface", "The target refuses the element type or the rank of an input or an output.",
       "`fix` gives it another type, or adds or drops axes of size 1, and prints the change. `onnxfit run` and the "
       "Python Runner undo it."},
      {"baked-size", "`--shape` differs from the sizes that the model was exported at, and constants repeat those.",
       "`fix` repairs the constants and lists them. `onnxfit shapes` says which sizes can work."},
      {"vendor-error", "The real compiler fails on the model for a reason that the target file does not know.",
       "`fix --confirm` finds the guilty nodes and works around them; `reduce` cuts out a piece to send to the "
       "vendor."},
      {"fp16-norm", "A norm squares values that may pass 255, and the square would be infinite in FP16.",
       "`fix` rescales the norm. `verify --half` shows the effect."},
      {"fp16-mask", "Scores are masked with a number that is infinite in FP16, which makes NaN of the others.",
       "`fix` clamps that number."},
      {"fp16-overflow", "On a device that computes in FP16, a tensor would pass 65504 and become infinite.",
       "Scale the input or the weights before it, or keep its nodes in FP32 with `split --host`."},
      {"fp16-indices", "A float tensor holds whole numbers past 2048, which FP16 would round.",
       "Keep the indices in an integer type when you export, or leave their nodes to the host with `split --host`."},
      {"fp16-unchecked", "ONNX Runtime could not run the model on `--inputs`, so overflow was not looked for there.",
       "Give samples with the names, types and sizes of the model's inputs."},
      {"quantized-index", "An index or a count is held in a float that is quantized, so it becomes another number.",
       "Start from the float model. `quantize` leaves such numbers unquantized, and `fix --bits` keeps them in "
       "integers, for another quantizer."},
      {"nearest-target",
       "There is no target file for the version that you named, so that of an earlier release of its major version was "
       "used.",
       "`--confirm --compiler` asks your own compiler, and `onnxfit probe` writes a file for it."},
      {"rows-overflowed", "The inputs select more rows than `--max-rows` kept, so the results are cut short.",
       "Fit the model again with a larger `--max-rows`, or with none."},
  };
}

CodeEntry explain_code(const std::string& code) {
  std::vector<std::string> codes;
  for (const CodeEntry& entry : diagnostic_codes()) {
    if (entry.code == lowercase(trimmed(code))) return entry;
    codes.push_back(entry.code);
  }
  const auto close = nearest(code, codes);
  throw Error(fmt::format("'{}' is no diagnostic code", code),
              close ? fmt::format("did you mean '{}'?", *close)
                    : "to explain a vendor's error, run: onnxfit explain MODEL -t TARGET LOG");
}

std::vector<RuleDescription> list_rules() {
  std::vector<RuleDescription> rules;
  Rules all = all_rules();
  all.append_range(optimization_rules());
  for (const Rule& rule : all) {
    rules.push_back({std::string(rule.name),
                     {rule.ops.begin(), rule.ops.end()},
                     std::string(name_of(rule.exactness)),
                     std::string(rule.becomes)});
  }
  std::ranges::sort(rules, {}, &RuleDescription::name);
  return rules;
}

}  // namespace onnxfit
