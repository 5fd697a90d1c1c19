// Any bytes either give an Error or a model, and what is saved from that model loads again.
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace onnxfit;
  std::string saved;
  try {
    const Model model = decode_model({data, size});
    if (model.traits.has_sparse_weights) return 0;  // a few bytes may rightly ask for gigabytes
    infer(*model.graph);
    saved = encode_model(model);
  } catch (const Error&) {
    return 0;
  }
  decode_model(saved);
  return 0;
}
