#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <cstring>

#include "io/onnx/onnx_io.hpp"
#include "runtime/session.hpp"
#include "support/error.hpp"
#include "support/platform/installation.hpp"
#include "support/process.hpp"

namespace onnxfit {
namespace {

using protocol::Request;

Path runtime_program() { return installation_folder() / "lib/onnxfit-runtime"; }

/// One for each thread, since a child ends with the thread that started it.
thread_local std::unique_ptr<Process> runtime;

void send(const Request& request) {
  protocol::frame(protocol::encode(request), [](Bytes piece) { runtime->send(piece); });
}

[[noreturn]] void throw_for_silence(std::chrono::seconds limit) {
  const std::optional<Ending> ending = std::exchange(runtime, nullptr)->wait(Seconds(1));
  if (!ending) throw ReferenceExhausted(fmt::format("ONNX Runtime gave no answer in {} s", limit.count()));
  if (ending->signal == SIGKILL) throw ReferenceExhausted("ONNX Runtime was killed, most likely for lack of memory");
  if (ending->signal == SIGFPE) throw ReferenceError("an integer was divided by zero");
  throw ReferenceError("ONNX Runtime crashed with " + ending->text());
}

std::optional<std::string> receive(Seconds limit) {
  const auto header = runtime->receive(sizeof(uint64_t), limit);
  if (!header) return std::nullopt;
  uint64_t length = 0;
  std::memcpy(&length, header->data(), sizeof length);
  return runtime->receive(length, limit);
}

NamedTensors ask(const Request& request) {
  if (!runtime) {
    runtime = std::make_unique<Process>(Invocation{{runtime_program()}, {{"ORT_DISABLE_TELEMETRY", "1"}}, "/dev/null"});
  }
  std::optional<std::string> answer;
  try {
    send(request);
    answer = receive(request.options.limit);
  } catch (const std::bad_alloc&) {
    runtime.reset();  // half of its answer is still on the way
    throw;
  }
  if (!answer) throw_for_silence(request.options.limit);
  protocol::Reply reply = protocol::decode_reply(std::move(*answer));
  if (reply.error.contains("bad_alloc")) throw ReferenceExhausted("ONNX Runtime ran out of memory");
  if (!reply.error.empty()) throw ReferenceError(reply.error);
  return std::move(reply.outputs);
}

}  // namespace

struct Session::Loaded {
  int64_t number;
  Path path;
  std::unique_ptr<TemporaryFolder> scratch;

  ~Loaded() {
    if (runtime) send({Request::Action::unload, number});
  }
};

Session::Session(const Path& path, std::unique_ptr<TemporaryFolder> scratch) {
  static std::atomic<int64_t> sessions;
  loaded_ = std::make_shared<Loaded>(++sessions, absolute(path), std::move(scratch));
  ask({Request::Action::load, loaded_->number, loaded_->path});
}

Session Session::open(const Path& path) { return {path, nullptr}; }

Session Session::of(const Model& model) {
  auto scratch = std::make_unique<TemporaryFolder>();
  const Path path = *scratch / "model.onnx";
  try {
    save_model(model, path);
  } catch (const Error& unwritable) {
    throw ReferenceError(unwritable.what());
  }
  return {path, std::move(scratch)};
}

Session Session::of_encoded(const std::string& bytes) {
  auto scratch = std::make_unique<TemporaryFolder>();
  const Path path = *scratch / "model.onnx";
  write_file(path, bytes);
  return {path, std::move(scratch)};
}

NamedTensors Session::run(const NamedTensors& inputs, const RunOptions& options) const {
  return ask({Request::Action::run, loaded_->number, loaded_->path, inputs, options});
}

}  // namespace onnxfit
