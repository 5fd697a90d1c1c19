#include "support/reservation.hpp"

#include <fmt/format.h>

#include <vector>

#include "support/error.hpp"

namespace onnxfit {
namespace {

thread_local std::vector<const Reservation*> reservations;

}  // namespace

Reservation::Reservation(Path path, std::string role, Reading reading)
    : path_(std::move(path)), role_(std::move(role)), reading_(reading) {
  if (std::error_code absent; path_.empty() || is_other(path_, absent)) return;
  for (const Reservation* other : reservations) {
    if (!is_same_file(path_, other->path_)) continue;
    throw Error(fmt::format("{} would hold both {} and {}", path_.string(), other->role_, role_),
                "give each output a name of its own");
  }
  reservations.push_back(this);
}

Reservation::~Reservation() { std::erase(reservations, this); }

void Reservation::require_readable(const Path& input) {
  for (const Reservation* output : reservations) {
    std::error_code absent;
    if (output->reading_ == Reading::allowed || !equivalent(input, output->path_, absent)) continue;
    throw Error(fmt::format("{} would overwrite {}, which this command reads", output->role_, input.string()),
                "choose another name for the output");
  }
}

bool is_same_file(const Path& a, const Path& b) {
  std::error_code failure;
  if (equivalent(a, b, failure)) return true;
  // The slash makes "stages" and "stages/" alike.
  const auto resolved = [&](const Path& path) { return weakly_canonical(absolute(path, failure), failure) / ""; };
  const Path place = resolved(a);
  return !place.empty() && place == resolved(b);
}

}  // namespace onnxfit
