// Any bytes either give an Error or arrays, both as an archive and as one of its members.
#include "io/arrays/npz.hpp"

#include "io/arrays/npy.hpp"
#include "support/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace onnxfit;
  if (const auto array = decode_npy({data, size})) {
    if (const auto saved = encode_npy(*array); saved && decode_npy(*saved) != array) bug("an array changed when saved");
  }
  static const TemporaryFolder folder;
  write_file(folder / "input.npz", {data, size});
  try {
    load_npz(folder / "input.npz");
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
