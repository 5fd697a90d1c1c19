#include "cli/failure.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/fit_views.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

struct Failure {
  Error error;
  int exit_code;
  /// Lines that follow the error.
  std::vector<std::string> details;
};

Failure refused(const SizeRefusal& refusal, std::span<const std::string> arguments) {
  Failure failure{refusal, exit_no};
  for (const std::string& choice : refusal.choices) failure.details.push_back("  " + choice);
  if (refusal.arguments.empty()) return failure;
  std::vector<std::string> words(arguments.begin(), arguments.end());
  words.insert_range(std::ranges::find(words, "--"), refusal.arguments);
  std::ranges::transform(words, words.begin(), shell_word);
  failure.details.push_back(fmt::format("run: onnxfit {}", fmt::join(words, " ")));
  return failure;
}

Failure lack_of_memory() {
  return {Error("there is not enough memory", "free some, or try smaller input sizes or --no-verify"), exit_fault};
}

Failure internal_fault(const std::exception& fault) {
  return {Error(fmt::format("internal fault: {}", fault.what()), "please report this"), exit_fault};
}

Failure classify(const std::exception_ptr& failure, std::span<const std::string> arguments) {
  try {
    std::rethrow_exception(failure);
  } catch (const SizeRefusal& refusal) {
    return refused(refusal, arguments);
  } catch (const Error& error) {
    return {error, exit_error};
  } catch (const std::bad_alloc&) {
    return lack_of_memory();
  } catch (const std::length_error&) {
    return lack_of_memory();
  } catch (const std::filesystem::filesystem_error& error) {
    if (error.code() == std::errc::not_enough_memory) return lack_of_memory();
    return {Error(fmt::format("{}: {}", error.path1().string(), error.code().message()), "check the path"), exit_error};
  } catch (const std::system_error& error) {
    // The second is what a thread fails with when there is no room for its stack.
    const bool is_memory =
        error.code() == std::errc::not_enough_memory || error.code() == std::errc::resource_unavailable_try_again;
    return is_memory ? lack_of_memory() : internal_fault(error);
  } catch (const std::exception& fault) {
    return internal_fault(fault);
  }
}

void print(const Error& error, const Console& console, const std::vector<std::string>& details = {}) {
  Page page({});
  write(page, error);
  for (const std::string& line : details) page.line(line);
  console.err(page.text());
}

}  // namespace

int report_failure(const std::exception_ptr& failure, const Console& console, std::span<const std::string> arguments) {
  const auto [error, exit_code, details] = classify(failure, arguments);
  print(error, console, details);
  try {
    std::string next_step = error.next_step();
    for (const std::string& line : details) next_step += "\n" + line;
    if (console.json) console.out(json_of(Error(error.what(), next_step)));
  } catch (const Error& lost) {
    if (std::string_view(lost.what()) != error.what()) print(lost, console);
    return std::max(exit_code, exit_error);
  }
  return exit_code;
}

}  // namespace onnxfit
