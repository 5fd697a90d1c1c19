#pragma once

#include <cstdint>
#include <string>

#include "support/files.hpp"

namespace onnxfit {

/// Marks a path as one that this thread is going to write. A command reserves its outputs before it reads anything,
/// and MappedFile does not open a reserved file, so no input is overwritten, whichever reader comes upon it. Links and
/// other spellings of a path count as the same file. Devices and pipes are never reserved.
class Reservation {
 public:
  enum class Reading : uint8_t { refused, allowed };

  /// `role` says what is to be written: "the report". Throws Error if the file is reserved already.
  Reservation(Path path, std::string role, Reading reading = Reading::refused);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  const Path& path() const { return path_; }

  /// Throws Error if `input` is about to be overwritten.
  static void require_readable(const Path& input);

 private:
  Path path_;
  std::string role_;
  Reading reading_;
};

/// Also for paths that do not exist yet.
bool is_same_file(const Path& a, const Path& b);

}  // namespace onnxfit
