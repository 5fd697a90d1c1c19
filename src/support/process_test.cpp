#include "support/process.hpp"

#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "support/error.hpp"

namespace onnxfit {
namespace {

using Words = std::vector<std::string>;
constexpr Seconds patience(60);

TEST(Process, PassesArgumentsAndEnvironmentUntouched) {
  const TemporaryFolder folder;
  const Process process({{"sh", "-c", R"(printf '%s|%s' "$1" "$GREETING"; exit 3)", "sh", "a b; $(c)"},
                         {{"GREETING", "hi"}},
                         folder / "log"});
  EXPECT_EQ(process.wait()->text(), "exit code 3");
  EXPECT_EQ(read_file(folder / "log"), "a b; $(c)|hi");
}

TEST(Process, ReplacesAVariableThatIsSetHere) {
  const TemporaryFolder folder;
  EXPECT_TRUE(Process({{"/usr/bin/env"}, {{"PATH", "/elsewhere"}}, folder / "log"}).wait()->succeeded());
  const std::string variables = "\n" + read_file(folder / "log");
  EXPECT_EQ(variables.find("\nPATH="), variables.rfind("\nPATH=/elsewhere\n"));
}

TEST(Process, EndsWhateverItLeavesRunning) {
  EXPECT_EQ(Process({{"sh", "-c", "sleep 600 & exit 139"}}).wait(patience).value().text(), "exit code 139");
}

TEST(Process, ReportsASignal) { EXPECT_EQ(Process({{"sh", "-c", "kill -TERM $$"}}).wait()->signal, SIGTERM); }

TEST(Process, ThrowsForAMissingProgram) { EXPECT_THROW(Process({{"/no/such/program"}}), Error); }

TEST(Process, Converses) {
  Process process({{"sh", "-c", "read word; echo \"$word!\" >&0"}});
  process.send_line("hello");
  EXPECT_EQ(process.receive_line(patience), "hello!");
  EXPECT_EQ(process.receive_line(patience), std::nullopt);
}

TEST(Process, LeavesNoGrandchildBehind) {
  std::string state_file;
  {
    Process process({{"sh", "-c", "sleep 600 & echo $! >&0; wait"}});
    state_file = "/proc/" + process.receive_line(patience).value() + "/cmdline";
    EXPECT_FALSE(process.wait(Seconds(0.01)));
  }
  const auto is_alive = [&] { return std::ifstream(state_file).get() != EOF; };
  for (int i = 0; i < 6000 && is_alive(); ++i) std::this_thread::sleep_for(Seconds(0.01));
  EXPECT_FALSE(is_alive());
}

TEST(Process, SplitsACommandLine) {
  EXPECT_EQ(split_command(R"( run  --onnx={} 'a b'"c" d\ e "" "\"$x")"),
            (Words{"run", "--onnx={}", "a bc", "d e", "", "\"$x"}));
  EXPECT_THROW(split_command("run 'open"), Error);
}

}  // namespace
}  // namespace onnxfit
