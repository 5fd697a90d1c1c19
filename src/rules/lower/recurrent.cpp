// RNN, GRU and LSTM.
#include <algorithm>

#include "rules/lower/layers.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// Positions of the operands. RNN and GRU end after `initial_h`.
enum Input : uint8_t { data, weights, recurrence, biases, lengths, initial_h, initial_c, peepholes };

int64_t gates_of(const Node& node) { return node.op == "LSTM" ? 4 : node.op == "GRU" ? 3 : 1; }
int64_t directions_of(const Node& node) { return node.attr<std::string>("direction") == "bidirectional" ? 2 : 1; }
ValueRefs operands_of(Builder& b) {
  ValueRefs operands = b.all_inputs();
  operands.resize(peepholes + 1);
  return operands;
}

struct Activation {
  std::string op;
  std::optional<float> alpha, beta;

  ValueRef operator()(ValueRef x) const {
    if (op == "Affine" || op == "ScaledTanh") {
      require(alpha && beta, "an activation lacks its alpha or beta");
      return op == "Affine" ? x * *alpha + *beta : unary("Tanh", x * *beta) * *alpha;
    }
    Attributes attributes;
    if (alpha) attributes.set("alpha", *alpha);
    if (beta) attributes.set("beta", *beta);
    return x.builder().op(op, {x}, attributes);
  }
};

/// Those of all directions. Each takes the next alpha and beta only if it has such a parameter.
std::vector<Activation> activations_of(const Node& node) {
  struct Kind {
    std::string_view op;
    int parameters;
  };
  static constexpr std::array<Kind, 11> kinds{{{"Relu", 0},
                                               {"Tanh", 0},
                                               {"Sigmoid", 0},
                                               {"Softsign", 0},
                                               {"Softplus", 0},
                                               {"LeakyRelu", 1},
                                               {"ThresholdedRelu", 1},
                                               {"Elu", 1},
                                               {"Affine", 2},
                                               {"ScaledTanh", 2},
                                               {"HardSigmoid", 2}}};
  using Names = std::vector<std::string>;
  const Names usual = node.op == "LSTM"  ? Names{"Sigmoid", "Tanh", "Tanh"}
                      : node.op == "GRU" ? Names{"Sigmoid", "Tanh"}
                                         : Names{"Tanh"};
  const auto names = node.attr<Names>("activations", {});
  const auto alphas = node.attr<std::vector<float>>("activation_alpha", {});
  const auto betas = node.attr<std::vector<float>>("activation_beta", {});
  size_t alphas_taken = 0;
  size_t betas_taken = 0;
  std::vector<Activation> activations;
  for (size_t i = 0; i < usual.size() * directions_of(node); ++i) {
    const std::string name = lowercase(i < names.size() ? names[i] : usual[i % usual.size()]);
    const auto* kind = std::ranges::find(kinds, name, [](const Kind& known) { return lowercase(known.op); });
    require(kind != kinds.end(), "has an unknown activation");
    Activation& activation = activations.emplace_back(std::string(kind->op));
    if (kind->parameters >= 1 && alphas_taken < alphas.size()) activation.alpha = alphas[alphas_taken++];
    if (kind->parameters == 2 && betas_taken < betas.size()) activation.beta = betas[betas_taken++];
  }
  return activations;
}

/// Matrices of [batch, hidden]. One that is left out is all zeros.
struct State {
  ValueRef hidden, cell;
};

/// One direction of a layer.
class Cell {
 public:
  Cell(const Node& node, const ValueRefs& operands, int64_t direction)
      : node_(node), size_(operands[recurrence].dim(2)), activations_(activations_of(node)) {
    activations_.erase(activations_.begin(),
                       activations_.begin() + direction * std::ssize(activations_) / directions_of(node));
    const auto own = [&](Input input) { return slice(operands[input], 0, direction, direction + 1); };
    recurrence_ = swap_last_axes(squeeze(own(recurrence), {0}));
    if (operands[peepholes]) peepholes_ = chunks(own(peepholes), 1, 3);

    // The input's share of the gates does not depend on the state, so one MatMul serves all steps.
    const ValueRef x = operands[data];
    inputs_ = matmul(reshape(x, {x.size(0) * x.size(1), x.size(2)}), swap_last_axes(squeeze(own(weights), {0})));
    if (operands[biases]) {
      ValueRefs halves = chunks(own(biases), 1, 2);
      if (flag(node, "linear_before_reset")) {
        gated_bias_ = gate(halves[1], 2);
        halves[1] = pad_axis(slice(halves[1], 1, 0, 2 * size_), 1, 0, size_);
      }
      inputs_ = plus(inputs_, halves[0] + halves[1]);
    }
    if (!x.size(1).is_number()) inputs_ = reshape(inputs_, {x.size(0), x.size(1), inputs_.size(1)});
    batch_ = x.size(1);
  }

  State step(int64_t t, const State& state) const {
    const ValueRef input = batch_.is_number() ? slice(inputs_, 0, batch_ * t, batch_ * (t + 1)) : pick(inputs_, 0, t);
    if (node_.op == "GRU") return {gru(input, state.hidden), {}};
    const ValueRef gates = plus(input, from_state(state.hidden, 0, gates_of(node_)));
    return node_.op == "LSTM" ? lstm(gates, state.cell) : State{activate(0, gates), {}};
  }

 private:
  ValueRef gate(ValueRef gates, int64_t index) const { return slice(gates, 1, index * size_, (index + 1) * size_); }

  ValueRef from_state(ValueRef hidden, int64_t first_gate, int64_t end_gate) const {
    return hidden ? matmul(hidden, slice(recurrence_, 1, first_gate * size_, end_gate * size_)) : ValueRef();
  }

  ValueRef activate(size_t which, ValueRef x) const {
    const double limit = node_.attr<float>("clip", 0);
    return activations_[which](node_.attributes.has("clip") ? clip(x, -limit, limit) : x);
  }

  ValueRef gru(ValueRef input, ValueRef hidden) const {
    const ValueRef gates = activate(0, plus(slice(input, 1, 0, 2 * size_), from_state(hidden, 0, 2)));
    const ValueRef update = gate(gates, 0);
    const ValueRef reset = gate(gates, 1);
    ValueRef remembered;
    if (flag(node_, "linear_before_reset")) {
      remembered = hidden ? plus(from_state(hidden, 2, 3), gated_bias_) : gated_bias_;
      if (remembered) remembered = reset * remembered;
    } else if (hidden) {
      remembered = from_state(reset * hidden, 2, 3);
    }
    const ValueRef candidate = activate(1, plus(gate(input, 2), remembered));
    return hidden ? candidate + update * (hidden - candidate) : candidate - update * candidate;
  }

  /// The gates come in the order input, output, forget, cell.
  State lstm(ValueRef gates, ValueRef cell) const {
    const ValueRef opened = peepholes_.empty() ? activate(0, slice(gates, 1, 0, 3 * size_)) : ValueRef();
    const auto peeping = [&](int64_t index, ValueRef at) {
      return opened ? gate(opened, index) : activate(0, plus(gate(gates, index), at ? at * peepholes_[index] : at));
    };
    const ValueRef admitted = peeping(0, cell);
    ValueRef next = admitted * activate(1, gate(gates, 3));
    if (cell) next = next + cell * (flag(node_, "input_forget") ? 1 - admitted : peeping(2, cell));
    return {peeping(1, next) * activations_[2](next), next};
  }

  const Node& node_;
  int64_t size_;
  Expr batch_;
  std::vector<Activation> activations_;
  ValueRef recurrence_, inputs_, gated_bias_;
  ValueRefs peepholes_;
};

bool runs_to_the_end(const ValueRefs& operands) {
  const ValueRef given = operands[lengths];
  return !given || (given.is_constant() && operands[data].size(0).is_number() &&
                    given.constant().uniform() == static_cast<double>(operands[data].dim(0)));
}

/// Y as [steps, 1, batch, hidden], then the last states as [1, batch, hidden].
ValueRefs unrolled_direction(const Node& node, const ValueRefs& operands, int64_t direction) {
  const Cell cell(node, operands, direction);
  const bool is_backward = direction == 1 || node.attr<std::string>("direction") == "reverse";
  const auto initial = [&](Input input) {
    const ValueRef given = operands[input];
    return !given || (given.is_constant() && given.constant().uniform() == 0) ? ValueRef() : pick(given, 0, direction);
  };
  const ValueRef remaining =
      runs_to_the_end(operands) ? ValueRef() : unsqueeze(cast(operands[lengths], operands[data].type()), {1});
  // Sequences that do not reach step t keep their state and give zeros, whatever they are padded with.
  const auto if_reached = [&](int64_t t, ValueRef next, ValueRef old = {}) {
    if (!next || !remaining) return next;
    const ValueRef reaches = greater(remaining, static_cast<double>(t));
    return old ? where(reaches, next, old) : where(reaches, next, 0);
  };
  State state{initial(initial_h), initial(initial_c)};
  const int64_t steps = operands[data].dim(0);
  ValueRefs outputs(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = is_backward ? steps - 1 - i : i;
    const State next = cell.step(t, state);
    outputs[t] = if_reached(t, next.hidden);
    state = {if_reached(t, next.hidden, state.hidden), if_reached(t, next.cell, state.cell)};
  }
  const auto last = [&](ValueRef ref) { return ref ? unsqueeze(if_reached(0, ref), {0}) : ref; };
  return {reshape(concat(outputs, 0), {steps, 1, state.hidden.size(0), state.hidden.size(1)}), last(state.hidden),
          last(state.cell)};
}

ValueRefs side_by_side(const ValueRefs& forward, const ValueRefs& backward) {
  ValueRefs results;
  for (size_t i = 0; i < forward.size() && forward[i]; ++i)
    results.push_back(concat({forward[i], backward[i]}, i == 0 ? 1 : 0));
  return results;
}

ValueRefs recurrent_unrolled(const Node& node, Builder& b) {
  only_if(!flag(node, "layout"));
  const ValueRefs operands = operands_of(b);
  const int64_t steps = operands[data].dim(0);
  require(steps > 0, "needs a step");
  require(runs_to_the_end(operands) || b.options().exact_in(operands[data].type()).contains(static_cast<double>(steps)),
          "its lengths do not fit FP16");
  b.afford_nodes(steps * directions_of(node) * 5 * gates_of(node));
  const ValueRefs first = unrolled_direction(node, operands, 0);
  return directions_of(node) == 1 ? first : side_by_side(first, unrolled_direction(node, operands, 1));
}

ValueRefs layer(const Node& node, const ValueRefs& operands, Attributes attributes) {
  return operands[data].builder().op_with_outputs(node.outputs().size(), node.op, operands, std::move(attributes));
}

ValueRefs recurrent_with_time_first(const Node& node, Builder& b) {
  only_if(flag(node, "layout"));
  ValueRefs operands = operands_of(b);
  for (const Input input : {data, initial_h, initial_c}) {
    if (operands[input]) operands[input] = move_axis(operands[input], 0, 1);
  }
  ValueRefs results = layer(node, operands, node.attributes.with({{"layout", 0}}));
  for (size_t i = 0; i < results.size(); ++i) results[i] = move_axis(results[i], i == 0 ? 2 : 1, 0);
  return results;
}

ValueRefs recurrent_one_way_each(const Node& node, Builder& b) {
  only_if(!flag(node, "layout") && directions_of(node) == 2);
  require(!node.attributes.has("activation_alpha") && !node.attributes.has("activation_beta"),
          "has activations with parameters");
  const auto one_way = [&](int64_t direction) {
    ValueRefs operands = operands_of(b);
    for (const Input input : {weights, recurrence, biases, initial_h, initial_c, peepholes}) {
      if (operands[input]) operands[input] = slice(operands[input], 0, direction, direction + 1);
    }
    Attributes attributes = node.attributes.with({{"direction", direction == 0 ? "forward" : "reverse"}});
    const std::vector<Activation> all = activations_of(node);
    std::vector<std::string> names;
    for (size_t i = 0; i < all.size() / 2; ++i) names.push_back(all[direction * all.size() / 2 + i].op);
    if (attributes.has("activations")) attributes.set("activations", names);
    return layer(node, operands, attributes);
  };
  const ValueRefs forward = one_way(0);
  return side_by_side(forward, one_way(1));
}

ValueRefs recurrent_forward(const Node& node, Builder& b) {
  only_if(!flag(node, "layout") && node.attr<std::string>("direction") == "reverse");
  ValueRefs operands = operands_of(b);
  require(runs_to_the_end(operands), "its sequences may differ in length");
  operands[data] = reverse(operands[data], 0);
  ValueRefs results = layer(node, operands, node.attributes.with({{"direction", "forward"}}));
  results[0] = reverse(results[0], 0);
  return results;
}

// The form that exporters write: a bias and initial states, zeros if need be, and no lengths that say nothing.
ValueRefs recurrent_with_all_operands(const Node& node, Builder& b) {
  only_if(!flag(node, "layout"));
  const ValueRefs given = operands_of(b);
  ValueRefs operands = given;
  const Type type = given[data].type();
  const Shape state{directions_of(node), given[data].size(1), given[recurrence].size(2)};
  if (!given[biases]) operands[biases] = b.full(type, {state[0], given[recurrence].size(1) * 2}, 0);
  if (!given[initial_h]) operands[initial_h] = b.full(type, state, 0);
  if (!given[initial_c] && node.op == "LSTM") operands[initial_c] = b.full(type, state, 0);
  if (runs_to_the_end(given)) operands[lengths] = {};
  only_if(operands != given);
  return layer(node, operands, node.attributes);
}

}  // namespace

Rules recurrent_rules() {
  using enum Exactness;
  const std::vector<std::string_view> layers{"RNN", "GRU", "LSTM"};
  return {
      {"recurrent-with-time-first", layers, exact, "one with layout 0, between Transposes", recurrent_with_time_first},
      {"recurrent-with-all-operands", layers, rounding, "one with its bias and initial state written out",
       recurrent_with_all_operands},
      {"recurrent-one-way-each", layers, rounding, "one for each direction", recurrent_one_way_each},
      {"recurrent-forward", layers, rounding, "a forward one over the reversed sequence", recurrent_forward},
      {"recurrent-unrolled", layers, rounding, "a MatMul and its gates for each step", recurrent_unrolled},
  };
}

}  // namespace onnxfit
