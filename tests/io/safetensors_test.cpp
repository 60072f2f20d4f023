#include <io/files.h>

namespace reel::test::files {
namespace {

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

TEST_CASE("safetensors keep every dtype, layout and name", "[io]") {
  const Folder folder;
  for (const DType dtype : kAllDTypes) {
    if (dtype == complex128) continue;
    const Metadata metadata{{"format", "pt"}, {"\"é\"\n", "\\ \0 🐈"s}, {"", ""}};
    save_safetensors(folder / "a", assorted(dtype), metadata);
    Metadata loaded{{"stale", "value"}};
    const Tensors tensors = load_safetensors(folder / "a", {.device = test_device(), .metadata = &loaded});
    check_same(tensors, assorted(dtype));
    CHECK(loaded == metadata);
    CHECK_FALSE(tensors.at("plain").shares_memory(tensors.at("tied")));
  }
  save_safetensors(folder / "a", {});
  CHECK(load_safetensors(folder / "a").empty());
}

TEST_CASE("safetensors are written aligned, the widest first", "[io]") {
  const Folder folder;
  save_safetensors(folder / "a", {{"a", tensor({true})}, {"b", leaf({1.5})}}, {{"k", "v"}});
  CHECK(read(folder / "a") == safetensors_file(R"({"__metadata__":{"k":"v"},)" + entry("b", "F64", "[1]", "[0,8]") +
                                                   "," + entry("a", "BOOL", "[1]", "[8,9]") + "}" + std::string(3, ' '),
                                               raw({1.5}) + "\1"));
}

TEST_CASE("large and many safetensors are shared among threads", "[io][cpu]") {
  const Folder folder;
  Tensors tensors{{"large", randn({700'001})}};
  for (int i = 0; i < 700; ++i) tensors[std::to_string(i)] = randn({i % 7 * 301});
  save_safetensors(folder / "a", tensors);
  const ThreadCount threads(GENERATE(1, 3));
  check_same(load_safetensors(folder / "a"), tensors);
}

TEST_CASE("safetensors from other writers load", "[io]") {
  const Folder folder;
  const std::string header = R"( {"__metadata__": null, "\u00e9\ud83d\udc08": {"data_offsets": [3, 7], "shape": [],
      "note": {"shape": [[1.5, "x"], {}]}, "dtype": "F32"},)" +
                             entry("flags", "BOOL", "[3]", "[0,3]") + "," + entry("none", "I8", "[2,0]", "[3,3]") +
                             "," + entry("u16", "U16", "[3]", "[7,13]") + "," + entry("u32", "U32", "[1]", "[13,17]") +
                             "," + entry("u64", "U64", "[1]", "[17,25]") + "}\n";
  const std::string data =
      "\0\2\xff"s + raw({2.5F}) + raw<uint16_t>({65535, 1, 50256}) + raw({UINT32_MAX}) + raw({INT64_MAX});
  check_same(load_safetensors(folder.with(safetensors_file(header, data))), {{"é🐈", tensor(2.5F)},
                                                                             {"flags", tensor({false, true, true})},
                                                                             {"none", zeros({2, 0}, int8)},
                                                                             {"u16", tensor({65535, 1, 50256})},
                                                                             {"u32", tensor({int64_t{UINT32_MAX}})},
                                                                             {"u64", tensor({INT64_MAX})}});
}

TEST_CASE("a load by name passes over entries that Reel cannot hold", "[io]") {
  const Folder folder;
  const std::string path = folder.with(safetensors_file("{" + entry("a", "I8", "[1]", "[0,1]") + "," +
                                                            entry("b", "F8_E4M3", "[1]", "[1,2]") + "," +
                                                            entry("c", "U8", "[1]", "[2,3]") + "}",
                                                        "\1\2\3"));
  Metadata metadata{{"kept", "yes"}};
  CHECK_ERROR(TypeError, "sample: entry \"b\"*F8_E4M3*convert", load_safetensors(path, {.metadata = &metadata}));
  CHECK(metadata.size() == 1);
  check_same(load_safetensors(path, {.names = {"c", "a"}}), {{"a", tensor<int8_t>({1})}, {"c", tensor<uint8_t>({3})}});
  CHECK_ERROR(ValueError, "sample: there is no entry \"d\"", load_safetensors(path, {.names = {"a", "d"}}));
}

TEST_CASE("a damaged safetensors header is refused with its cause", "[io][cpu]") {
  const Folder folder;
  const std::string a = entry("a", "U8", "[4]", "[0,4]");
  const std::vector<std::pair<std::string, std::string>> cases{
      {a + "," + entry("b", "U8", "[2]", "[2,4]"), "\"b\"*overlaps*\"a\""},
      {entry("a", "U8", "[3]", "[1,4]"), "\"a\"*gap of 1"},
      {entry("a", "U8", "[3]", "[0,3]"), "1 bytes at the end"},
      {entry("a", "U8", "[4]", "[4,0]"), "backwards"},
      {entry("a", "F32", "[250000000]", "[0,1000000000]"), "truncated*4 of 1000000000"},
      {entry("a", "F32", "[250000000]", "[0,4]"), "\"a\"*1000000000 bytes*span 4"},
      {a + "," + entry("\\u0061", "U8", "[0]", "[4,4]"), "\"a\" twice"},
      {entry("a", "U8", "[4611686018427387905,4]", "[0,4]"), "\"a\"*too large"},
      {a + "," + entry("b", "U8", "[0,4294967296,4294967296]", "[4,4]"), "\"b\"*too large"},
      {entry("a", "U8", "[18446744073709551615]", "[0,4]"), "too large"},
      {entry("a", "U8", "[4]", "[0,18446744073709551620]"), "data_offsets is not"},
      {entry("a", "U8", "[-4]", "[0,4]"), "shape is not"},
      {entry("a", "U8", "[4.0]", "[0,4]"), "shape is not"},
      {entry("a", "U8", "[[4]]", "[0,4]"), "shape is not"},
      {entry("a", "U8", "[4,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0,4]"), "more than the 16 axes"},
      {entry("a", "U8", "[4]", "[0]"), "data_offsets is not"},
      {entry("a", "U8", "[4]", "[0,4,4]"), "data_offsets is not"},
      {entry("a", "", "[4]", "[0,4]"), "dtype \"\" is unknown"},
      {entry("\xff", "U8", "[4]", "[0,4]"), "not valid JSON in UTF-8"},
      {R"("a":{"dtype":"U8","shape":[4]})", "\"a\"*no data_offsets"},
      {R"("a":{"dtype":"U8","dtype":"I8"})", "dtype twice"},
      {R"("a":4)", "\"a\"*not a JSON object"},
      {R"("a":{"x":)" + std::string(100'000, '['), "nested more than"},
      {R"("__metadata__":{"k":1},)" + a, "\"k\" is not a string"},
      {R"("__metadata__":{"k":"1","k":"2"},)" + a, "\"k\" twice"},
      {R"("__metadata__":{},"__metadata__":{},)" + a, "__metadata__ twice"},
      {a + "}{", "not valid JSON"},
      {a + "}\0"s, "null byte"}};
  for (const auto& item : cases) {
    const std::string path = folder.with(safetensors_file("{" + item.first + "}", "1234"));
    CHECK(peak_of([&] {
            CHECK_ERROR(Error, "load_safetensors: " + path + "*" + item.second, load_safetensors(path));
          }) == 0);
  }
  CHECK_ERROR(Error, "not a JSON object", load_safetensors(folder.with(safetensors_file("[]"))));
  CHECK_ERROR(Error, "past the limit", load_safetensors(folder.with(raw({UINT64_MAX}) + "{}")));
  CHECK_ERROR(Error, "truncated*claims 5000", load_safetensors(folder.with(raw<uint64_t>({5000}) + "{}")));
  CHECK_ERROR(
      ValueError, "\"a\"*18446744073709551615*int64",
      load_safetensors(folder.with(safetensors_file("{" + entry("a", "U64", "[]", "[0,8]") + "}", raw({UINT64_MAX})))));

  save_safetensors(folder / "a", {{"a", ones({2, 3})}, {"b", tensor(true)}}, {{"k", "v"}});
  check_survives_damage(read(folder / "a"), [](const std::string& path) { load_safetensors(path); });
}

TEST_CASE("a header whose length looks like a signature loads", "[io][cpu]") {
  const Folder folder;
  for (const size_t length : {0x3C, 0x7B, 0x280, 0x8B1F}) {
    CHECK(load_safetensors(folder.with(safetensors_file("{}" + std::string(length - 2, ' ')))).empty());
  }
}

TEST_CASE("what safetensors cannot hold is refused before anything is written", "[io]") {
  const Folder folder;
  const std::string path = folder / "a";
  CHECK_ERROR(TypeError, "\"z\"*no complex128", save_safetensors(path, {{"z", zeros({1}, complex128)}}));
  CHECK_ERROR(ValueError, "\"z\"*empty handle", save_safetensors(path, {{"z", Tensor()}}));
  CHECK_ERROR(ValueError, "reserves*__metadata__", save_safetensors(path, {{"__metadata__", zeros({1})}}));
  CHECK_ERROR(ValueError, "not UTF-8", save_safetensors(path, {{"caf\xe9", zeros({1})}}));
  CHECK_ERROR(ValueError, "not UTF-8", save_safetensors(path, {}, {{"k", "\xff"}}));
  CHECK(folder.names().empty());
}

}  // namespace
}  // namespace reel::test::files
