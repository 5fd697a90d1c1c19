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

/// ONNX Runtime's process, which answers one request at a time.
class Runtime {
 public:
  /// An answer that nobody has waited for is dropped.
  void ask(const Request& request) {
    if (owes_answer_ && !receive()) process_.reset();
    if (!process_) {
      process_ =
          std::make_unique<Process>(Invocation{{runtime_program()}, {{"ORT_DISABLE_TELEMETRY", "1"}}, "/dev/null"});
    }
    owes_answer_ = true;
    limit_ = request.options.limit;
    tell(request);
  }

  void tell(const Request& request) {
    if (process_) protocol::frame(protocol::encode(request), [&](Bytes piece) { process_->send(piece); });
  }

  NamedTensors answer() {
    std::optional<std::string> bytes = receive();
    if (!bytes) throw_for_silence();
    protocol::Reply reply = protocol::decode_reply(std::move(*bytes));
    if (reply.error.contains("bad_alloc")) throw ReferenceExhausted("ONNX Runtime ran out of memory");
    if (!reply.error.empty()) throw ReferenceError(reply.error);
    return std::move(reply.outputs);
  }

 private:
  std::optional<std::string> receive() try {
    owes_answer_ = false;
    const auto header = process_->receive(sizeof(uint64_t), limit_);
    if (!header) return std::nullopt;
    uint64_t length = 0;
    std::memcpy(&length, header->data(), sizeof length);
    return process_->receive(length, limit_);
  } catch (const std::bad_alloc&) {
    process_.reset();  // half of its answer is still on the way
    throw;
  }

  [[noreturn]] void throw_for_silence() {
    const std::optional<Ending> ending = std::exchange(process_, nullptr)->wait(Seconds(1));
    if (!ending) throw ReferenceExhausted(fmt::format("ONNX Runtime gave no answer in {} s", limit_.count()));
    if (ending->signal == SIGKILL) throw ReferenceExhausted("ONNX Runtime was killed, most likely for lack of memory");
    if (ending->signal == SIGFPE) throw ReferenceError("an integer was divided by zero");
    throw ReferenceError("ONNX Runtime crashed with " + ending->text());
  }

  std::unique_ptr<Process> process_;
  std::chrono::seconds limit_{};
  bool owes_answer_ = false;
};

/// Each thread has its own, since a child ends with the thread that started it.
thread_local Runtime usual_runtime, second_runtime;

}  // namespace

struct Session::Loaded {
  int64_t number;
  Path path;
  std::unique_ptr<TemporaryFolder> scratch;
  bool is_aside;

  Runtime& runtime() const { return is_aside ? second_runtime : usual_runtime; }
  ~Loaded() { runtime().tell({Request::Action::unload, number}); }
};

Session::Session(const Path& path, std::unique_ptr<TemporaryFolder> scratch, bool is_aside) {
  static std::atomic<int64_t> sessions;
  loaded_ = std::make_shared<Loaded>(++sessions, absolute(path), std::move(scratch), is_aside);
  loaded_->runtime().ask({Request::Action::load, loaded_->number, loaded_->path});
  if (!is_aside) loaded_->runtime().answer();
}

Session Session::open(const Path& path) { return {path, nullptr}; }

Session Session::open_aside(const Path& path) { return {path, nullptr, true}; }

void Session::await_loading() const {
  loaded_->runtime().ask({Request::Action::load, loaded_->number, loaded_->path});
  loaded_->runtime().answer();
}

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
  return start(inputs, options).get();
}

std::future<NamedTensors> Session::start(const NamedTensors& inputs, const RunOptions& options) const {
  loaded_->runtime().ask({Request::Action::run, loaded_->number, loaded_->path, inputs, options});
  return std::async(std::launch::deferred, [loaded = loaded_] { return loaded->runtime().answer(); });
}

}  // namespace onnxfit
