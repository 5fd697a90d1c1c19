#include "runtime/protocol.hpp"

namespace onnxfit::protocol {
namespace {

enum Field : uint8_t { action = 1, session, model, afresh, jitter_seed, jitter_spares_exact, error, tensors };
enum TensorField : uint8_t { name = 1, type, sizes, contents };

wire::Message with_tensors(const NamedTensors& named) {
  wire::Message message;
  for (const auto& [key, tensor] : named) {
    wire::Message entry;
    entry.bytes(name, key).integer(type, number_of(tensor.type())).contents(contents, tensor);
    for (const int64_t size : tensor.dims()) entry.integer(sizes, size);
    message.message(tensors, entry);
  }
  return message;
}

NamedTensors tensors_in(const std::shared_ptr<const std::string>& message) {
  NamedTensors named;
  for (const wire::Field& field : wire::Fields(*message)) {
    if (field.number != tensors) continue;
    const std::string_view entry = field.bytes();
    Dims dims;
    for (const wire::Field& part : wire::Fields(entry)) {
      if (part.number == sizes) part.append_to(dims);
    }
    named[std::string(wire::bytes_in(entry, name))] = {type_numbered(wire::integer_in(entry, type)), std::move(dims),
                                                       as_bytes(wire::bytes_in(entry, contents)), message};
  }
  return named;
}

}  // namespace

wire::Message encode(const Request& request) {
  return with_tensors(request.inputs)
      .integer(action, static_cast<int64_t>(request.action))
      .integer(session, request.session)
      .bytes(model, request.model.native())
      .integer(afresh, request.options.afresh ? 1 : 0)
      .integer(jitter_seed, request.options.jitter_seed)
      .integer(jitter_spares_exact, request.options.jitter_spares_exact ? 1 : 0);
}

wire::Message encode(const Reply& reply) { return with_tensors(reply.outputs).bytes(error, reply.error); }

Request decode_request(std::string bytes) {
  const auto message = std::make_shared<const std::string>(std::move(bytes));
  return {.action = static_cast<Request::Action>(wire::integer_in(*message, action)),
          .session = wire::integer_in(*message, session),
          .model = wire::bytes_in(*message, model),
          .inputs = tensors_in(message),
          .options = {.afresh = wire::integer_in(*message, afresh) != 0,
                      .jitter_seed = wire::integer_in(*message, jitter_seed),
                      .jitter_spares_exact = wire::integer_in(*message, jitter_spares_exact) != 0}};
}

Reply decode_reply(std::string bytes) {
  const auto message = std::make_shared<const std::string>(std::move(bytes));
  return {std::string(wire::bytes_in(*message, error)), tensors_in(message)};
}

void frame(const wire::Message& message, const std::function<void(Bytes)>& sink) {
  const uint64_t length = message.size();
  sink(std::as_bytes(std::span(&length, 1)));
  message.stream(sink);
}

}  // namespace onnxfit::protocol
