// Where commands put models. Each class is made before anything is read, so that it can reserve its files, and writes
// them whole or not at all. All throw Error.
#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "support/reservation.hpp"

namespace onnxfit {

/// A model, with its data file and its compiled file. Those of the model that it replaces go with that.
class ModelOutput {
 public:
  /// `source` is the one input that the output may replace.
  explicit ModelOutput(Path path, const Path& source = {});

  /// For a compiler that writes a file with this extension.
  void expect_compiled_file(std::string_view extension);

  struct Written {
    /// Where the compiled file now is. Empty if none was given.
    Path compiled;
    std::vector<std::string> notes;
  };
  /// `save` gets the path to save the model to. `compiled` is copied beside it.
  Written write(const std::function<void(const Path&)>& save, const Path& compiled = {});

 private:
  bool is_stream() const;

  Path path_;
  std::string compiled_extension_;
  std::list<Reservation> reservations_;
};

/// A folder of stages with their manifest. It replaces an earlier split, and leaves other files in the folder alone.
class SplitOutput {
 public:
  explicit SplitOutput(Path folder);

  /// An empty folder, to save the split in.
  const Path& draft() const { return draft_.path(); }
  /// Copies what a compiler has made of a stage of the draft beside it. Returns where that will be.
  Path add_compiled_file(const std::string& stage, const Path& compiled, std::string_view extension);
  /// Moves the draft into place. Returns notes.
  std::vector<std::string> commit();

 private:
  Path folder_;
  TemporaryFolder draft_;
  std::list<Reservation> reservations_;
};

}  // namespace onnxfit
