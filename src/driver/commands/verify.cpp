#include "onnxfit/verify.hpp"

#include "driver/fit/source_model.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/progress.hpp"

namespace onnxfit {

VerifyResult verify(const VerifyRequest& request) {
  const SourceModel source(request.original, request.options);
  VerifyOptions options = source.verify_options();
  options.half = request.half;
  options.seed = request.seed;
  load_model(request.candidate);  // a broken file is an error, not a difference
  const Progress progress("verifying");
  return {
      request.original.string(), request.candidate.string(),
      verify_files(source.defined().empty() ? request.original : source.reference_file(), request.candidate, options)};
}

}  // namespace onnxfit
