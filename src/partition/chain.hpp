// A split on the disk: a folder of models, and manifest.json, which docs/split.md describes.
#pragma once

#include <string>
#include <vector>

#include "onnxfit/split.hpp"
#include "pipeline/interface_record.hpp"
#include "reference/reference.hpp"

namespace onnxfit {

inline constexpr std::string_view manifest_name = "manifest.json";

std::string manifest_of(const SplitResult& split, const Interface& original);

/// A split's folder, its manifest or one model, as it lies on the disk.
struct SavedChain {
  struct Link {
    Path path;
    bool on_target = true;
    std::vector<Port> inputs, outputs;
  };
  Interface original;
  std::vector<Link> links;
};
/// Throws Error.
SavedChain read_chain(const Path& path);

/// Models that run one after another in ONNX Runtime, behind the interface of the model that they came from.
class Chain {
 public:
  /// With `is_seeded`, its first run draws the random numbers of any model after seed_by_name(). Throws Error.
  explicit Chain(const Path& path, bool is_seeded = false);

  struct Results {
    NamedTensors outputs;
    bool overflowed = false;
  };
  /// Throws Error.
  Results run(const NamedTensors& inputs) const;

 private:
  Path path_;
  SavedChain saved_;
  std::vector<Session> sessions_;
};

/// Holds a saved split against the user's model.
Verification verify_chain(const Subject& subject, const Path& folder);

}  // namespace onnxfit
