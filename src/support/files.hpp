#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace onnxfit {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

inline Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

/// A file's bytes, read from the disk only when they are touched. Pipes are read whole.
class MappedFile {
 public:
  /// Throws Error.
  static std::shared_ptr<const MappedFile> open(const Path& path);
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
  std::string piped_;
};

/// A file that appears whole or not at all: it is written beside its destination and renamed by commit().
class AtomicFile {
 public:
  /// Throws Error, as do write() and commit().
  explicit AtomicFile(Path destination);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Optional, before the first write: how large the file will be.
  void expect(uint64_t size) const;
  void write(Bytes bytes);
  void write(std::string_view text) { write(as_bytes(text)); }
  void commit();

 private:
  void flush();
  void write_through(Bytes bytes);

  Path destination_, temporary_;
  int descriptor_ = -1;
  std::string buffer_;
};

/// A new, empty folder that is removed with its contents.
class TemporaryFolder {
 public:
  /// In `parent`, or else in the system's folder for temporary files.
  explicit TemporaryFolder(const Path& parent = {});
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

std::string read_file(const Path& path);
void write_file(const Path& path, std::string_view contents);

/// Removes what AtomicFile and TemporaryFolder have under way. For a program that was interrupted and is about to exit.
void remove_temporaries();

}  // namespace onnxfit
