#include <io/files.h>

namespace reel::test::files {
namespace {

// Overwrites a 32-bit field in each record of an archive that starts with `signature`.
std::string patched(std::string archive, std::string_view signature, size_t field, uint32_t value) {
  for (size_t at = archive.find(signature); at != std::string::npos; at = archive.find(signature, at + 1)) {
    archive.replace(at + field, sizeof(value), raw({value}));
  }
  return archive;
}

// An archive of one entry that is "compressed" as a single literal block, and claims to unpack to `claimed` bytes.
std::string archive_claiming(const std::string& content, uint32_t claimed) {
  const auto length = static_cast<uint16_t>(content.size());
  const std::string data = "\1" + raw({length, static_cast<uint16_t>(~length)}) + content;
  const auto stored = static_cast<uint32_t>(data.size());
  const std::string fields =
      raw<uint16_t>({20, 0, 8, 0, 33}) + raw<uint32_t>({0, stored, claimed}) + raw<uint16_t>({5, 0});
  const std::string local = "PK\3\4" + fields + "a.npy" + data;
  const std::string central = "PK\1\2" + raw<uint16_t>({20}) + fields + std::string(14, '\0') + "a.npy";
  return local + central + "PK\5\6" + raw<uint16_t>({0, 0, 1, 1}) +
         raw({static_cast<uint32_t>(central.size()), static_cast<uint32_t>(local.size())}) + "\0\0"s;
}

TEST_CASE(".npy and .npz keep every dtype, layout and name", "[io]") {
  const Folder folder;
  for (const DType dtype : kAllDTypes) {
    if (dtype == bfloat16) continue;
    const Tensors tensors = assorted(dtype);
    for (const bool compressed : {false, true}) {
      save_npz(folder / "a", tensors, {.compressed = compressed});
      check_same(load_npz(folder / "a", test_device()), tensors);
    }
    save_npy(folder / "a", tensors.at("permuted"));
    check_same({{"", load_npy(folder / "a", test_device())}}, {{"", tensors.at("permuted")}});
  }
  save_npz(folder / "a", {});
  CHECK(load_npz(folder / "a").empty());
}

TEST_CASE(".npy is written as NumPy writes it", "[io]") {
  const Folder folder;
  save_npy(folder / "a", leaf({1.5}));
  CHECK(
      read(folder / "a") ==
      npy_file("{'descr': '<f8', 'fortran_order': False, 'shape': (1,), }" + std::string(60, ' ') + "\n", raw({1.5})));
}

TEST_CASE("large entries of an archive load, however well they compress", "[io][cpu]") {
  const Folder folder;
  const Tensors tensors{{"noise", randn({150'001})}, {"zeros", zeros({1'500'000})}, {"small", ones({3})}};
  for (const bool compressed : {false, true}) {
    const ThreadCount one(1);
    save_npz(folder / "b", tensors, {.compressed = compressed});
    check_same(load_npz(folder / "b"), tensors);
    const ThreadCount three(3);
    save_npz(folder / "a", tensors, {.compressed = compressed});
    CHECK((read(folder / "a") == read(folder / "b")));
    CHECK((read(folder / "a").size() < 1'000'000) == compressed);
    check_same(load_npz(folder / "a"), tensors);
    check_same(load_npz(folder / "a", {.names = {"small"}}), {{"small", ones({3})}});
  }
  CHECK_ERROR(ValueError, "no entry \"other\"", load_npz(folder / "a", {.names = {"other"}}));
}

TEST_CASE(".npy loads in every order, version and spelling", "[io]") {
  const Folder folder;
  const auto check = [&](const std::string& header, const std::string& data, const Tensor& expected, char version = 1) {
    CAPTURE(header);
    check_same({{"", load_npy(folder.with(npy_file(header, data, version)), test_device())}},
               {{"", on_device(expected)}});
  };
  for (const char version : {1, 2, 3}) check(npy_header("<f4", "()"), raw({2.5F}), tensor(2.5F), version);
  check(npy_header("|i1", "(2, 3)", "True"), "\1\2\3\4\5\6", tensor<int8_t>({{1, 3, 5}, {2, 4, 6}}));
  check(npy_header("<f8", "(2, 0, 3)", "True"), "", zeros({2, 0, 3}, float64));
  check(npy_header(">i2", "(2L,)"), "\1\2\xff\xfe", tensor<int16_t>({0x102, -2}));
  check(npy_header(">f8", "(1,)"), "\x3f\xf8\0\0\0\0\0\0"s, tensor({1.5}));
  check(npy_header(">c8", "()"), "\x3f\x80\0\0\x40\0\0\0"s, tensor(std::complex<float>(1, 2)));
  check(npy_header(">u2", "(1L, 2L)", "True"), "\xff\xfe\0\1"s, tensor({{65534, 1}}));
  check(npy_header(">u4", "()"), "\xff\0\0\1"s, tensor(int64_t{0xFF000001}));
  check(npy_header("|b1", "(3,)"), "\0\2\xff"s, tensor({false, true, true}));
  check("{\"shape\":(1,),u'fortran_order' : False,\n'descr':u'=i4'}", raw({7}), tensor({7}));
}

TEST_CASE("unsigned arrays of any length widen in place", "[io][cpu]") {
  const Folder folder;
  const ThreadCount threads(3);
  for (const int count : {0, 1, 2, 3, 7, 1'200'001}) {
    const Tensor ids = arange(count).to(int16);
    const std::vector<uint8_t> bytes = bytes_of(ids);
    const std::string file =
        npy_file(npy_header("<u2", "(" + std::to_string(count) + ",)"), {bytes.begin(), bytes.end()});
    const Tensor wide = ids.to(int32);
    check_same({{"", load_npy(folder.with(file))}}, {{"", where(wide < 0, wide + 65536, wide)}});
  }
}

TEST_CASE("a .npy that is damaged or holds no numbers is refused with its cause", "[io][cpu]") {
  const Folder folder;
  const std::vector<std::pair<std::string, std::string>> cases{
      {npy_header("|O", "(1,)"), "pickled Python objects"},
      {npy_header("<U2", "(1,)"), "\"<U2\" holds strings"},
      {npy_header("<M8[s]", "(1,)"), "dates"},
      {npy_header("<V2", "(4,)"), "bfloat16"},
      {npy_header("<f16", "()"), "precision"},
      {npy_header("", "()"), "unknown"},
      {"{'descr': [('a', '<f8')], 'fortran_order': False, 'shape': (1,), }", "structured"},
      {npy_header("<u8", "(1,)"), "18446744073709551615*position 0*int64"},
      {npy_header("<f4", "(250000000,)"), "truncated*8 of the 1000000000 bytes"},
      {npy_header("<f4", "(1,)"), "4 bytes follow"},
      {npy_header("<f4", "(4611686018427387906,)"), "too large"},
      {npy_header("<f4", "(99999999999999999999,)"), "in place of a size"},
      {npy_header("<f4", "(-2,)"), "in place of a size"},
      {npy_header("<f4", "(2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), "16 axes"},
      {npy_header("<f4", "(2,)", "0"), "True or False"},
      {npy_header("<f4", "(2,), 'shape': (2,)"), "\"shape\" is unknown or repeated"},
      {npy_header("<f4", "(2,)") + "x", "its end"},
      {"{'descr': '<f4', 'shape': (2,)}", "no fortran_order"}};
  for (const auto& item : cases) {
    const std::string path = folder.with(npy_file(item.first, raw({UINT64_MAX})));
    CHECK(peak_of([&] { CHECK_ERROR(Error, "load_npy: " + path + "*" + item.second, load_npy(path)); }) < kLittle);
  }
  CHECK_ERROR(Error, "version is 4.0", load_npy(folder.with(npy_file("{}", "", 4))));
  CHECK_ERROR(Error, "past the limit", load_npy(folder.with("\x93NUMPY\2\0\xff\xff\xff\xff"s)));
  CHECK_ERROR(Error, "not a .npy file*1,2,3", load_npy(folder.with("1,2,3\n4,5,6\n")));
  check_survives_damage(npy_file(npy_header("<u2", "(2, 1)"), "1234"), [](const std::string& path) { load_npy(path); });
}

TEST_CASE("an archive that is damaged or lies is refused with its cause", "[io][cpu]") {
  const Folder folder;
  save_npz(folder / "a", {{"a", tensor({1.5, 2.5})}, {"b", tensor({3.5, 4.5})}});
  const std::string good = read(folder / "a");
  const auto check = [&](const std::string& bytes, const std::string& cause) {
    const std::string path = folder.with(bytes);
    CHECK(peak_of([&] { CHECK_ERROR(Error, "load_npz: " + path + "*" + cause, load_npz(path)); }) < kLittle);
  };
  const auto replaced = [&](const std::string& from, const std::string& to) {
    std::string bytes = good;
    for (size_t at = 0; (at = bytes.find(from, at)) != std::string::npos;) bytes.replace(at, from.size(), to);
    return bytes;
  };
  check(replaced(raw({4.5}), raw({5.5})), "\"b\"*CRC");
  check(replaced("b.npy", "a.npy"), "\"a\" twice");
  check(replaced("<f8", "|O8"), "\"a\"*pickled");
  check(good.substr(0, good.size() - 30), "truncated");
  check(patched(good, "PK\1\2", 24, 1'000'000'000), "\"a.npy\"*144 bytes unpack to 1000000000");
  check(patched(patched(good, "PK\1\2", 24, 400), "PK\1\2", 20, 400), "\"b.npy\"*claims 400 bytes");
  check(patched(good, "PK\1\2", 8, 1), "encrypted");
  check(patched(good, "PK\1\2", 8, 14 << 16), "method 14");

  const std::string header = npy_file(npy_header("|u1", "(50000000,)"));
  const auto claimed = static_cast<uint32_t>(header.size() + 50'000'000);
  check(archive_claiming(header, claimed), "unpack to");
  check(archive_claiming(header + std::string(60'000, 'x'), claimed), "\"a\"*damaged");
  const std::string small = npy_file(npy_header("|u1", "(1,)"), "x");
  check(archive_claiming(small + "more", small.size()), "\"a\"*damaged");

  for (const bool compressed : {false, true}) {
    save_npz(folder / "a", {{"a", tensor({1.5, 2.5})}}, {.compressed = compressed});
    check_survives_damage(read(folder / "a"), [](const std::string& path) {
      for (const auto& [name, x] : load_npz(path)) REQUIRE(to_vector<double>(x) == std::vector{1.5, 2.5});
    });
  }
}

TEST_CASE("what NumPy's formats cannot hold is refused", "[io]") {
  const Folder folder;
  const std::string path = folder / "a";
  CHECK_ERROR(TypeError, "save_npy*no bfloat16*float32", save_npy(path, zeros({1}, bfloat16)));
  CHECK_ERROR(TypeError, "\"z\"*no bfloat16", save_npz(path, {{"z", zeros({1}, bfloat16)}}));
  CHECK_ERROR(ValueError, "empty handle", save_npy(path, Tensor()));
  for (const std::string& name : {"caf\xe9"s, "a\0b"s, "é\1"s, std::string(70'000, 'x')}) {
    CHECK_ERROR(ValueError, "save_npz*the name", save_npz(path, {{name, zeros({1})}}));
  }
  CHECK(folder.names().empty());
}

}  // namespace
}  // namespace reel::test::files
