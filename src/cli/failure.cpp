#include "cli/failure.hpp"

#include <fmt/format.h>

#include "cli/report/fit_views.hpp"

namespace onnxfit {
namespace {

struct Failure {
  Error error;
  int exit_code;
};

Failure lack_of_memory() {
  return {Error("there is not enough memory", "free some, or try smaller input sizes or --no-verify"), exit_fault};
}

Failure internal_fault(const std::exception& fault) {
  return {Error(fmt::format("internal fault: {}", fault.what()), "please report this"), exit_fault};
}

Failure classify(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const SizeRefusal& refusal) {
    return {refusal, exit_no};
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

void print(const Error& error, const Console& console) {
  Page page({});
  write(page, error);
  console.err(page.text());
}

}  // namespace

int report_failure(const std::exception_ptr& failure, const Console& console) {
  const auto [error, exit_code] = classify(failure);
  print(error, console);
  try {
    if (console.json) console.out(json_of(error));
  } catch (const Error& lost) {
    if (std::string_view(lost.what()) != error.what()) print(lost, console);
    return std::max(exit_code, exit_error);
  }
  return exit_code;
}

}  // namespace onnxfit
