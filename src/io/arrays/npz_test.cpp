#include "io/arrays/npz.hpp"

#include <gtest/gtest.h>
#include <zip.h>

#include "io/arrays/npy.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& dictionary, const std::string& data) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(dictionary.size()) + '\0' + dictionary + data;
}

TEST(Npz, ReadsWhatItWrote) {
  const NamedTensors tensors{{"a/b:0", Tensor::from_doubles(Type::f16, {2, 1}, {1.5, -2})},
                             {"flag", Tensor::filled(Type::boolean, {}, 1)},
                             {"none", Tensor::filled(Type::i64, {0, 3}, 0)},
                             {"words", Tensor::from_strings({2}, {"", "größe €"})}};
  const TemporaryFolder folder;
  for (const NamedTensors& each : {tensors, NamedTensors()}) {
    save_npz(each, folder / "t.npz");
    EXPECT_EQ(load_npz(folder / "t.npz"), each);
  }
}

TEST(Npz, ReadsDeflatedBigEndianColumnMajorArrays) {
  const std::string file =
      npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", "\0\1\0\4\0\2\0\5\0\3\1\0"s);
  const TemporaryFolder folder;
  zip_t* archive = zip_open((folder / "t.npz").c_str(), ZIP_CREATE, nullptr);
  zip_file_add(archive, "x.npy", zip_source_buffer(archive, file.data(), file.size(), 0), 0);
  zip_set_file_compression(archive, 0, ZIP_CM_DEFLATE, 9);
  ASSERT_EQ(zip_close(archive), 0);
  EXPECT_EQ(load_npz(folder / "t.npz").at("x"), Tensor::from_ints(Type::i16, {2, 3}, {1, 2, 3, 4, 5, 256}));
}

TEST(Npz, RefusesDamagedFiles) {
  const std::string whole = npy("{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }", "abcd");
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(decode_npy(whole.substr(0, size)));
  EXPECT_FALSE(decode_npy(npy("{'descr': '<f4', 'shape': (4611686018427387904, 4)}", "")));
  EXPECT_EQ(decode_npy(npy("{'descr': '|O', 'shape': (1,)}", "pickle")).error(), "holds Python objects");
  const TemporaryFolder folder;
  for (const std::string& contents : {""s, whole, "PK\3\4"s}) {
    write_file(folder / "t.npz", contents);
    EXPECT_THROW(load_npz(folder / "t.npz"), Error);
  }
}

}  // namespace
}  // namespace onnxfit
