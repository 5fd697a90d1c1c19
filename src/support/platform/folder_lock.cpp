#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "support/replacement.hpp"

namespace onnxfit {
namespace {

thread_local bool holds_lock = false;

}  // namespace

FolderLock::FolderLock(const Path& folder, Access access) {
  if (holds_lock) return;
  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0) return;
  holds_lock = true;
  while (::flock(descriptor_, access == Access::read ? LOCK_SH : LOCK_EX) != 0 && errno == EINTR) {
  }
}

FolderLock::~FolderLock() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  holds_lock = false;
}

}  // namespace onnxfit
