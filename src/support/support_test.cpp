#include <gtest/gtest.h>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/integers.hpp"
#include "support/replacement.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

TEST(Integers, DivisionRoundsAsNamed) {
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(ceil_div(-7, 2), -3);
  EXPECT_EQ(ceil_div(7, 2), 4);
  EXPECT_EQ(floor_mod(7, -2), -1);
  EXPECT_FALSE(checked_mul(int64_t{1} << 62, 2));
}

TEST(Text, NamesCannotSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(printable("größe 尺寸"), "größe 尺寸");
  EXPECT_EQ(printable("\xff\xc2\x9b"), "\\xff\\xc2\\x9b");
}

TEST(Text, ShellWordsStayOneWord) {
  EXPECT_EQ(shell_word("x:1,3"), "x:1,3");
  EXPECT_EQ(shell_word("it's $(x)"), "'it'\\''s $(x)'");
  EXPECT_EQ(shell_word("a\nb'"), "$'a\\x0ab\\''");
  EXPECT_EQ(shell_word(""), "''");
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> names = {"image", "attention_mask"};
  EXPECT_EQ(nearest("Imgae", names), "image");
  EXPECT_EQ(nearest("mask", names), "attention_mask");
  EXPECT_EQ(nearest("velocity", names), std::nullopt);
}

TEST(Text, Counts) {
  EXPECT_EQ(counted(1, "node"), "1 node");
  EXPECT_EQ(counted(1200, "node"), "1,200 nodes");
  EXPECT_EQ(byte_size(1536), "1.5 KB");
}

TEST(Files, AnUnfinishedWriteLeavesTheOldFileAndNothingElse) {
  const TemporaryFolder folder;
  write_file(folder / "out", "old");
  AtomicFile(folder / "out").write("new");
  EXPECT_EQ(read_file(folder / "out"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, AMappedFileOutlivesItsReplacement) {
  const TemporaryFolder folder;
  write_file(folder / "model", "old");
  const auto mapped = MappedFile::open(folder / "model");
  write_file(folder / "model", "newer");
  EXPECT_EQ(as_text(mapped->bytes()), "old");
}

TEST(Files, AReplacementThatFailsHalfwayIsTakenBack) {
  const TemporaryFolder folder, draft(folder.path());
  write_file(folder / "head", "old");
  write_file(folder / "data", "old");
  write_file(draft / "data", "new");
  EXPECT_THROW(replace_files(folder.path(), draft.path(), "head", {"data"}), std::filesystem::filesystem_error);
  EXPECT_EQ(read_file(folder / "head") + read_file(folder / "data"), "oldold");
}

TEST(Files, BadPathsAreErrors) {
  const TemporaryFolder folder;
  EXPECT_THROW(read_file(folder / "missing"), Error);
  EXPECT_THROW(read_file(folder.path()), Error);
  EXPECT_THROW(write_file(folder / "no/such/folder", ""), Error);
}

}  // namespace
}  // namespace onnxfit
