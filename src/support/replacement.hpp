// Replacing several files as one, which no single system call does.
#pragma once

#include <cstdint>
#include <set>

#include "support/files.hpp"

namespace onnxfit {

/// "." for a bare name.
Path folder_of(const Path& file);

/// Keeps other runs of onnxfit from replacing files in a folder. A thread that holds a lock takes no second one.
class FolderLock {
 public:
  enum class Access : uint8_t { read, write };

  /// Waits for its turn. Locks nothing where the file system has no locks.
  FolderLock(const Path& folder, Access access);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_ = -1;
};

/// Moves the files of `draft` into `folder` and removes those named in `superseded`: all of that, or none of it.
/// `head` is the file that refers to the others. It goes first and comes back last, so that not even a process that is
/// killed leaves it with the wrong ones. The caller holds the folder's lock.
///
/// Throws Error if any other file is in the way, unless it has the same bytes as the one that takes its place.
void replace_files(const Path& folder, const Path& draft, const Path& head, const std::set<Path>& superseded);

}  // namespace onnxfit
