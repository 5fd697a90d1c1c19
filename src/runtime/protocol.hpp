// What onnxfit and its ONNX Runtime process say to each other. Each message follows its length, in eight bytes.
#pragma once

#include <chrono>
#include <map>
#include <string>

#include "io/onnx/wire.hpp"

namespace onnxfit {

/// The process has one operator of its own. Jitter adds noise to a float tensor, by these attributes:
///   relative   each element moves by up to this share of itself
///   absolute   and by up to this much
///   of_peak    and by up to this share of the largest element
///   unsettles  if 1, NaN becomes a number. If 2, a value whose square overflows becomes a smaller one or NaN, by turns
inline constexpr std::string_view jitter_domain = "onnxfit.verify", jitter_op = "Jitter";

inline constexpr int64_t no_jitter = -1;

struct RunOptions {
  std::chrono::seconds limit{600};
  /// Seeded random operators start again from their seeds.
  bool afresh = false;
  /// Chooses Jitter's noise. An odd seed gives the opposite of the even one before it.
  int64_t jitter_seed = no_jitter;
  /// Jitter leaves numbers such as 0.5 and 100000 as they are, which no sound arithmetic would have rounded.
  bool jitter_spares_exact = false;
};

namespace protocol {

struct Request {
  enum class Action : uint8_t { load, run, unload };
  Action action = Action::load;
  /// The process loads `model` if it does not know this number, so a new process can carry on for one that died.
  int64_t session = 0;
  Path model;
  NamedTensors inputs;
  RunOptions options;
};

/// To all requests but `unload`.
struct Reply {
  /// Empty on success.
  std::string error;
  NamedTensors outputs;
};

wire::Message encode(const Request& request);
wire::Message encode(const Reply& reply);
/// The tensors keep the bytes.
Request decode_request(std::string bytes);
Reply decode_reply(std::string bytes);

/// Gives the message and its length to `sink`.
void frame(const wire::Message& message, const std::function<void(Bytes)>& sink);

}  // namespace protocol
}  // namespace onnxfit
