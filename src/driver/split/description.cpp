#include "driver/split/description.hpp"

namespace onnxfit {

TensorDescription described(const std::string& name, const Fact& fact) {
  TensorDescription tensor{name, std::string(name_of(fact.type))};
  if (fact.bounds != Range()) tensor.range = {fact.bounds.low, fact.bounds.high};
  if (!fact.shape) return tensor;
  tensor.shape.emplace();
  for (const Expr& size : *fact.shape) tensor.shape->push_back(size.is_number() ? size.number() : -1);
  return tensor;
}

std::vector<TensorDescription> described(const std::vector<Port>& ports) {
  std::vector<TensorDescription> tensors;
  for (const Port& port : ports) tensors.push_back(described(port.name, port.declared));
  return tensors;
}

}  // namespace onnxfit
