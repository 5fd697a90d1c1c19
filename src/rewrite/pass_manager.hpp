#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>

#include "ir/model.hpp"
#include "rewrite/rule.hpp"

namespace onnxfit {

/// One step of a pipeline. `State` is what the passes of that pipeline share; it has the `model`.
template <class State>
struct Pass {
  std::string_view name;
  /// Of the rewrites that it makes itself. A rule that it applies declares its own.
  Exactness exactness;
  void (*run)(State& state);
  /// Null for always.
  bool (*is_needed)(const State& state) = nullptr;
};

/// Runs pipelines. What it is asked to show goes to stderr.
struct PassManager {
  /// Names of passes to leave out, and of those after which to print the graph.
  std::span<const std::string> banned, dump_after;
  bool prints_times = false;

  template <class State>
  void run(std::type_identity_t<std::span<const Pass<State>>> pipeline, State& state) const {
    for (const Pass<State>& pass : pipeline) {
      const auto start = std::chrono::steady_clock::now();
      const bool runs = !is_banned(pass.name) && (pass.is_needed == nullptr || pass.is_needed(state));
      if (runs) pass.run(state);
      if (runs && prints_times) print_time(pass.name, std::chrono::steady_clock::now() - start, state.model);
      dump_if_asked(pass.name, state.model);
    }
  }

 private:
  bool is_banned(std::string_view pass) const;
  static void print_time(std::string_view pass, std::chrono::duration<double> time, const Model& model);
  void dump_if_asked(std::string_view pass, const Model& model) const;
};

}  // namespace onnxfit
