// The examples' readers, on files as users have them.
#include <fashion_mnist/idx.h>
#include <support/test.h>
#include <word_vectors/text.h>
#include <zlib.h>

#include <cstdlib>
#include <fstream>

namespace reel::test {
namespace {

using namespace std::string_literals;
using Words = std::vector<std::string>;

// A folder that lasts for one test.
struct Scratch {
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "reel-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    folder = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  std::string gzipped(const std::string& bytes) const {
    gzFile file = gzopen((folder / "packed").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    std::ifstream packed(folder / "packed", std::ios::binary);
    return {std::istreambuf_iterator(packed), {}};
  }

  std::filesystem::path folder;
};

std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define CHECK_REFUSED(cause, ...)                                         \
  {                                                                       \
    const std::string message = message_of([&] { (void)(__VA_ARGS__); }); \
    CAPTURE(message);                                                     \
    CHECK(message.find(cause) != std::string::npos);                      \
  }

std::string two_by_three() { return "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\0\1\2\3\4\xFF"s; }

}  // namespace

TEST_CASE_METHOD(Scratch, "IDX files are read plain or gzipped, under either name", "[examples][cpu]") {
  write("plain-idx2-ubyte", two_by_three());
  write("packed-idx2-ubyte.gz", gzipped(two_by_three()));
  write("dotted.idx2-ubyte", two_by_three());
  write("unpacked-idx2-ubyte.gz", two_by_three());
  for (const char* const stem : {"plain", "packed", "dotted", "unpacked"}) {
    CAPTURE(stem);
    const IdxArray array = read_idx(folder, stem, 2);
    CHECK(array.shape == std::vector<int64_t>{2, 3});
    CHECK(array.values == std::vector<uint8_t>{0, 1, 2, 3, 4, 255});
  }
}

TEST_CASE_METHOD(Scratch, "A bad IDX file is refused with its name and the cause", "[examples][cpu]") {
  const std::string good = two_by_three();
  const std::string packed = gzipped(good);
  const auto changed = [](std::string bytes, size_t at, const std::string& part) {
    return bytes.replace(at, part.size(), part);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "this is not an IDX file"},
      {"<html>Not found</html>", "this is not an IDX file"},
      {changed(good, 2, "\x0D"), "its elements are not unsigned bytes"},
      {changed(good, 3, "\1"), "it has 1 axes, not 2"},
      {good.substr(0, 9), "its header is cut short"},
      {changed(good, 7, "\0"s), "it is empty"},
      {changed(good, 4, std::string(8, '\xFF')), "its header claims more than 4 GiB"},
      {good.substr(0, 16), "it ends after 4 of 6 values"},
      {good + "!", "it goes on past the 6 values"},
      {packed.substr(0, packed.size() - 12), "the gzip data is cut short"},
      {changed(packed, packed.size() - 8, "sums"), "the gzip data is damaged"}};
  for (const auto& [bytes, cause] : cases) {
    write("bad-idx2-ubyte", bytes);
    CHECK_REFUSED("bad-idx2-ubyte: " + cause, read_idx(folder, "bad", 2));
  }
  CHECK_REFUSED("has no absent-idx2-ubyte", read_idx(folder, "absent", 2));
}

TEST_CASE_METHOD(Scratch, "Text gives the same words however it was saved", "[examples][cpu]") {
  for (const char* const text :
       {"the café's\nfine 42\n", "The CAFÉ'S\r\nfine, 42.", "the café’s\rfine\t(42)\r", "\uFEFFthe café's fine 42",
        "the cafe\u0301's\u00A0\uFB01ne \uFF14\uFF12", "\n\n “the” ca\u00ADfé's—fine… 42 \x1A"}) {
    CAPTURE(text);
    CHECK(read_words(write("text", text)) == Words{"the", "café", "s", "fine", "42"});
  }
  CHECK(read_words(write("text", "")).empty());
}

TEST_CASE("Words of any script are found, without their case", "[examples][cpu]") {
  CHECK(split_words("Привет, МИР! Straße") == Words{"привет", "мир", "strasse"});
  CHECK(split_words("नमस्ते दुनिया। مرحبا، عالم") == Words{"नमस्ते", "दुनिया", "مرحبا", "عالم"});
  CHECK(split_words("안녕 세상") == Words{"안녕", "세상"});
  CHECK(split_words("用Reel学习。ねこ") == Words{"用", "reel", "学", "习", "ね", "こ"});
}

TEST_CASE_METHOD(Scratch, "What is not UTF-8 text is refused with its name and the cause", "[examples][cpu]") {
  CHECK_REFUSED("wide: the text has zero bytes, so it is UTF-16", read_words(write("wide", "\xFF\xFEh\0i\0"s)));
  CHECK_REFUSED("or binary", read_words(write("text.gz", gzipped("some text"))));
  CHECK_REFUSED("latin: the text is binary or in another encoding", read_words(write("latin", "caf\xE9 noir")));
  CHECK_REFUSED("absent: No such file", read_words(folder / "absent"));
  CHECK_REFUSED("is a folder", read_words(folder));
  CHECK_REFUSED("wordnet-base", read_glosses(folder / "absent"));
}

TEST_CASE_METHOD(Scratch, "WordNet gives each gloss after its word, and nothing else", "[examples][cpu]") {
  write("data.noun", "  1 A licence.\n00000010 05 n 02 tom_cat 0 tom 0 001 @ 00000020 n 0000 | a male cat  \n");
  write("data.verb", "00000010 38 v 01 run 0 000 | move fast; \"Run!\"  \n");
  write("data.adj", "");
  write("data.adv", "");
  CHECK(read_glosses(folder) == Words{"tom", "cat", "a", "male", "cat", "run", "move", "fast", "run"});
}

TEST_CASE("A corpus numbers its words by frequency, and leaves out the rare ones", "[examples][cpu]") {
  std::string text = "j rare j ";
  for (int i = 0; i < 4; ++i) text += "a b c d e f g h i j ";
  CHECK_REFUSED("too little text", Corpus(split_words(text)));
  CHECK_REFUSED("too little text", Corpus(Words{}));

  const Corpus corpus(split_words(text + "a b c d e f g h i j"));
  CHECK(corpus.words == split_words("j a b c d e f g h i"));
  CHECK(corpus.counts == std::vector<int64_t>{7, 5, 5, 5, 5, 5, 5, 5, 5, 5});
  CHECK(corpus.ids.size() == 52);
  CHECK(std::vector(corpus.ids.begin(), corpus.ids.begin() + 4) == std::vector<int64_t>{0, 0, 1, 2});
  CHECK(corpus.id_of("B") == 2);
  CHECK_REFUSED("'rare' occurs fewer than 5 times", corpus.id_of("rare"));
  CHECK_REFUSED("'a b' is not one word", corpus.id_of("a b"));
}

}  // namespace reel::test
