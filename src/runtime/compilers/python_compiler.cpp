// The other side of this conversation is targets/common/serve.py.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/arrays/npz.hpp"
#include "runtime/compilers/drivers.hpp"
#include "runtime/compilers/messages.hpp"
#include "support/error.hpp"
#include "support/reservation.hpp"
#include "target/folders.hpp"

namespace onnxfit {
namespace {

using Verdict = Confirmation::Verdict;
using nlohmann::json;

/// Importing a toolkit can take long on a cold disk, and is no part of a model's time.
constexpr Seconds start_limit(600);

class PythonCompiler : public Compiler {
 public:
  PythonCompiler(Recipe recipe, const Path& python, Seconds limit)
      : recipe_(std::move(recipe)), python_(python.has_parent_path() ? absolute(python) : python), limit_(limit) {
    Reservation::require_readable(python_);
  }

  std::string name() const override { return recipe_.label(); }
  std::vector<std::string> extensions() const override { return recipe_.extensions; }
  bool runs_models() const override { return recipe_.runs_models; }
  bool computes_in_half() const override { return recipe_.fp16; }
  bool reads_inputs() const override { return true; }

  CompileResult compile(const CompileJob& job) override {
    if (!worker_) start();
    const TemporaryFolder folder;
    write_job(job, folder.path());
    worker_->send_line(folder.path().string());
    const auto start = std::chrono::steady_clock::now();
    const std::optional<std::string> ending = worker_->receive_line(limit_);
    if (!ending) worker_.reset();

    CompileResult result;
    Confirmation& answer = result.confirmation;
    answer.log = read_log(folder / "log.txt");
    if (exists(folder / "verdict.json")) {
      read_verdict(job, folder.path(), result);
    } else if (!ending && std::chrono::steady_clock::now() - start >= limit_) {
      answer.verdict = Verdict::stalled;
      answer.message = stall_message(limit_);
    } else {
      answer.verdict = Verdict::crashed;
      answer.message = crash_message(ending.value_or("its process went away"), answer.log);
    }
    return result;
  }

 private:
  void start() {
    const Path log = scratch_ / "start.txt";
    worker_ = std::make_unique<Process>(
        Invocation{{python_, "-B", common_folder() / "serve.py", recipe_.folder, recipe_.worker, recipe_.preload},
                   variables_for(recipe_, python_.parent_path().parent_path()),
                   log});
    if (worker_->receive_line(start_limit) == "ready") return;
    worker_.reset();
    unavailable(complaint_in(read_log(log)));
  }

  [[noreturn]] void unavailable(const std::string& cause) const {
    throw Error(
        fmt::format("{} cannot run {}: {}", python_.string(), recipe_.description, cause),
        recipe_.comes_with_device() ? "run this on the device, or point --compiler at a Python that has the package"
        : recipe_.is_builtin()
            ? fmt::format("`onnxfit targets install {} --force` installs it afresh", recipe_.name)
            : fmt::format("check its worker and its packages in {}", (recipe_.folder / compilers_file).string()));
  }

  void write_job(const CompileJob& job, const Path& folder) const {
    for (size_t i = 0; i < job.inputs.size(); ++i) save_npz(job.inputs[i], folder / fmt::format("inputs-{}.npz", i));
    const json request{{"model", job.model},       {"input_names", job.input_names},
                       {"outputs", job.outputs},   {"input_sets", job.inputs.size()},
                       {"compiled", job.compiled}, {"options", recipe_.settings},
                       {"measures", job.measures}};
    write_file(folder / "job.json", request.dump(-1, ' ', true, json::error_handler_t::replace));
  }

  void read_verdict(const CompileJob& job, const Path& folder, CompileResult& result) const {
    const json reply = json::parse(read_file(folder / "verdict.json"));
    const std::string verdict = reply.at("verdict");
    Confirmation& answer = result.confirmation;
    answer.message = one_line(reply.at("message").get<std::string>());
    if (verdict == "unavailable") unavailable(answer.message);
    answer.verdict = verdict == "accepted"   ? Verdict::accepted
                     : verdict == "fallback" ? Verdict::fallback
                                             : Verdict::refused;
    answer.stand_in = recipe_.stand_in;
    if (answer.accepted() && exists(folder / "figures.json"))
      json::parse(read_file(folder / "figures.json")).get_to(answer.figures);
    for (size_t set = 0; exists(folder / fmt::format("outputs-{}.npz", set)); ++set) {
      const NamedTensors by_position = load_npz(folder / fmt::format("outputs-{}.npz", set));
      NamedTensors& outputs = result.outputs.emplace_back();
      for (size_t i = 0; i < std::min(job.outputs.size(), by_position.size()); ++i) {
        outputs[job.outputs[i]] = by_position.at(fmt::format("arr_{}", i));
      }
    }
  }

  Recipe recipe_;
  Path python_;
  Seconds limit_;
  TemporaryFolder scratch_;
  std::unique_ptr<Process> worker_;
};

}  // namespace

std::unique_ptr<Compiler> python_compiler(const Recipe& recipe, const Path& python, Seconds limit) {
  return std::make_unique<PythonCompiler>(recipe, python, limit);
}

}  // namespace onnxfit
