#include "onnxfit/verify.hpp"

#include "onnx_io/onnx_io.hpp"
#include "pipeline/subject.hpp"
#include "support/progress.hpp"

namespace onnxfit {

VerifyResult verify(const VerifyRequest& request) {
  VerifyOptions options = Subject(request.original, request.options).verify_options();
  options.half = request.half;
  options.seed = request.seed;
  load_model(request.candidate);  // a broken file is an error, not a difference
  const Progress progress("verifying");
  return {request.original.string(), request.candidate.string(),
          verify_files(request.original, request.candidate, options)};
}

}  // namespace onnxfit
