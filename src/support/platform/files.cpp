#include "support/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <set>
#include <system_error>

#include "support/error.hpp"
#include "support/interrupts.hpp"
#include "support/reservation.hpp"

namespace onnxfit {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

/// The paths that an interrupt would leave behind. Only for those who hold off interrupts.
std::set<Path>& temporaries() {
  static auto* const paths = new std::set<Path>;  // an interrupt may come while the program exits
  return *paths;
}

void remove_temporary(const Path& path) {
  const auto lock = hold_off_interrupts();
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
  temporaries().erase(path);
}

[[noreturn]] void cannot_write(const Path& path) {
  const char* next_step = errno == ENOSPC || errno == EDQUOT ? "free some space, or write to another disk"
                          : errno == ENOENT                  ? "create its folder first"
                                                             : "choose a path that you may write to";
  throw Error(fmt::format("cannot write {}: {}", path.string(), last_error()), next_step);
}

std::string read_pipe(int descriptor, const Path& path) {
  constexpr size_t limit = size_t{2} << 30U;  // no protobuf is longer, and /dev/zero has no end
  std::string contents;
  std::array<char, 65536> block{};
  while (const ssize_t count = ::read(descriptor, block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error(fmt::format("cannot read {}: {}", path.string(), last_error()), "check the path");
    contents.append(block.data(), count);
    if (contents.size() > limit) throw Error(path.string() + " gives more than 2 GB", "save it as a file first");
  }
  return contents;
}

/// write() is slow to take page faults in its source, and weights are pages of a file that nothing has touched yet.
void map_pages_ahead(Bytes bytes) {
  constexpr int populate_for_reading = 22;  // MADV_POPULATE_READ, which kernels before 5.14 just refuse
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % ::sysconf(_SC_PAGESIZE);
  ::madvise(const_cast<std::byte*>(bytes.data()) - into_page, bytes.size() + into_page, populate_for_reading);
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const Path& path) {
  Reservation::require_readable(path);
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.number() < 0 || ::fstat(file.number(), &status) != 0) {
    throw Error(fmt::format("cannot read {}: {}", path.string(), last_error()), "check the path and its permissions");
  }
  if (S_ISDIR(status.st_mode)) throw Error(path.string() + " is a folder", "name a file in it");

  auto mapped = std::make_shared<MappedFile>();
  if (!S_ISREG(status.st_mode)) {
    mapped->piped_ = read_pipe(file.number(), path);
    mapped->bytes_ = as_bytes(mapped->piped_);
  } else if (status.st_size > 0) {
    // A file that is still mapped is not mapped again, since its pages would count twice as the process's memory.
    static std::mutex mutex;
    static std::map<std::tuple<dev_t, ino_t, off_t>, std::weak_ptr<const MappedFile>> open_files;
    const std::scoped_lock lock(mutex);
    std::erase_if(open_files, [](const auto& entry) { return entry.second.expired(); });
    auto& known = open_files[{status.st_dev, status.st_ino, status.st_size}];
    if (auto same = known.lock()) return same;
    void* address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number(), 0);
    if (address == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
    if (address == MAP_FAILED) {
      throw Error(fmt::format("cannot map {}: {}", path.string(), last_error()), "copy it to a local disk");
    }
    mapped->bytes_ = {static_cast<const std::byte*>(address), static_cast<size_t>(status.st_size)};
    known = mapped;
  }
  return mapped;
}

MappedFile::~MappedFile() {
  if (piped_.empty() && !bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

AtomicFile::AtomicFile(Path destination) : destination_(std::move(destination)) {
  struct stat status{};
  const bool exists = ::stat(destination_.c_str(), &status) == 0;
  if (exists && S_ISDIR(status.st_mode)) throw Error(destination_.string() + " is a folder", "name a file to write");
  if (exists && !S_ISREG(status.st_mode)) {  // renaming over /dev/null or a pipe would replace it
    descriptor_ = ::open(destination_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) cannot_write(destination_);
    return;
  }
  static std::atomic<int> serial = 0;
  temporary_ = destination_.parent_path() / fmt::format(".onnxfit-{}-{}.part", ::getpid(), serial++);
  const auto lock = hold_off_interrupts();
  descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) cannot_write(destination_);
  temporaries().insert(temporary_);
  if (exists) ::fchmod(descriptor_, status.st_mode & 0777U);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) remove_temporary(temporary_);
}

// Blocks that are claimed at once take a third less time to write. The last ones are left to write(), since ext4 puts a
// file on the disk before it replaces another only if some of its blocks are still unclaimed.
void AtomicFile::expect(uint64_t size) const {
  constexpr uint64_t tail = 65536;
  if (size > 2 * tail) ::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size - tail));
}

void AtomicFile::write(Bytes bytes) {
  constexpr size_t block = size_t{256} << 10U;
  if (buffer_.size() + bytes.size() > block) flush();
  if (bytes.size() >= block) {
    map_pages_ahead(bytes);
    write_through(bytes);
  } else {
    buffer_ += as_text(bytes);
  }
}

void AtomicFile::flush() {
  write_through(as_bytes(buffer_));
  buffer_.clear();
}

void AtomicFile::write_through(Bytes bytes) {
  while (!bytes.empty()) {
    // In pieces, since one large write makes the kernel clear huge pages for it first.
    const ssize_t count = ::write(descriptor_, bytes.data(), std::min<size_t>(bytes.size(), 65536));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_write(destination_);
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  flush();
  if (::close(std::exchange(descriptor_, -1)) != 0) cannot_write(destination_);
  if (!temporary_.empty() && ::rename(temporary_.c_str(), destination_.c_str()) != 0) cannot_write(destination_);
}

TemporaryFolder::TemporaryFolder(const Path& parent) {
  std::error_code ignored;
  const Path base = parent.empty() ? std::filesystem::temp_directory_path(ignored) : parent;
  std::string pattern = (base / ".onnxfit-XXXXXX").string();
  const auto lock = hold_off_interrupts();
  if (::mkdtemp(pattern.data()) == nullptr) cannot_write(base);
  path_ = pattern;
  temporaries().insert(path_);
}

TemporaryFolder::~TemporaryFolder() { remove_temporary(path_); }

std::string read_file(const Path& path) { return std::string(as_text(MappedFile::open(path)->bytes())); }

void write_file(const Path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

void remove_temporaries() {
  // The lock is never given back, so that the other threads neither make new files nor commit what is half gone.
  hold_off_interrupts().release();
  std::error_code ignored;
  for (const Path& path : temporaries()) std::filesystem::remove_all(path, ignored);
}

}  // namespace onnxfit
