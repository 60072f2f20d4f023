#include <gpt/pretrained.h>
#include <gpt/tokens.h>
#include <io/files.h>

namespace reel::test {
namespace {

using files::Folder;
using namespace std::string_literals;

std::string text_of(const std::string& contents) {
  const std::vector<uint8_t> bytes = to_vector<uint8_t>(read_bytes(Folder().with(contents)));
  return {bytes.begin(), bytes.end()};
}

Tensor ids_of(const Tensor& stored, int64_t vocabulary) {
  const Folder folder;
  save_npy(folder / "ids.npy", stored);
  return read_ids(folder / "ids.npy", vocabulary).to(int64);
}

// The message of what `action` throws, from the end of the file's name.
std::string cause_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    const std::string message = error.what();
    return message.substr(message.find(": ") + 2);
  }
  return "no error";
}

#define CHECK_CAUSE(expression, ...) CHECK(cause_of([&] { (void)(expression); }) == (__VA_ARGS__))

Gpt tiny_gpt(int64_t width = 8, int64_t heads = 2) {
  return Gpt({.vocabulary = 11, .positions = 5, .width = width, .heads = heads, .layers = 2, .dropout = 0.25});
}

}  // namespace

TEST_CASE("A text's bytes are the same with any line ends and with a byte-order mark", "[examples][cpu]") {
  const std::string clean = "añb\n\n猫 🐈\tשלום\n";
  CHECK(text_of(clean) == clean);
  CHECK(text_of("\xEF\xBB\xBF" + clean) == clean);
  CHECK(text_of("añb\r\n\r\n猫 🐈\tשלום\r\n") == clean);
  CHECK(text_of("añb\r\r猫 🐈\tשלום\r") == clean);
  CHECK(text_of("caf\xE9") == "caf\xE9");
}

TEST_CASE("A file that holds no text is refused", "[examples][cpu]") {
  CHECK_CAUSE(text_of(""), "the file is empty");
  CHECK_CAUSE(text_of("\xEF\xBB\xBF"), "the file is empty");
  CHECK_CAUSE(text_of("a\0b\0"s), "this is UTF-16 or binary; save it as plain UTF-8 text");
  CHECK_CAUSE(text_of("\xFF\xFE\x2B\x73"), "this is UTF-16 or binary; save it as plain UTF-8 text");
  const Folder folder;
  CHECK_THROWS_WITH(read_bytes(folder / "none"), folder / "none: No such file or directory");
  CHECK_CAUSE(read_bytes(folder.path()), "this is a folder, not a text file");
  CHECK_CAUSE(read_fortunes(folder.path()), "the text is not here; install fortunes, or name a text file with --data");
}

TEST_CASE("Token ids come in any integer dtype and shape, and must be in the vocabulary", "[examples][cpu]") {
  for (const DType dtype : {uint8, int8, int16, int32, int64}) {
    CHECK_THAT(ids_of(tensor({{0, 127}, {3, 4}}).to(dtype), 50257), IsEqual(longs({0, 127, 3, 4})));
    CHECK_CAUSE(ids_of(tensor({1, 9, 10}).to(dtype), 10),
                "id 10 (at position 2) is out of range for a model whose ids go from 0 to 9");
  }
  const std::string wide = files::npy_file(files::npy_header("<u2", "(2,)"), files::raw<uint16_t>({50256, 1}));
  CHECK_THAT(read_ids(Folder().with(wide), 50257).to(int64), IsEqual(longs({50256, 1})));
  CHECK_CAUSE(ids_of(tensor({1, -100}), 10),
              "id -100 (at position 1) is out of range for a model whose ids go from 0 to 9");
  CHECK_CAUSE(ids_of(ones({3}), 10), "it holds float32, but ids are integers");
  CHECK_CAUSE(ids_of(zeros({0}, int32), 10), "there are no ids");

  for (const char* const list : {"4 0 9", " [4, 0,9] "}) CHECK_THAT(parse_ids(list, 10), IsEqual(longs({4, 0, 9})));
  CHECK_CAUSE(parse_ids("4 10", 10), "id 10 (at position 1) is out of range for a model whose ids go from 0 to 9");
  for (const char* const list : {"Hello", "1.5", "99999999999999999999"}) {
    CHECK_CAUSE(parse_ids(list, 10), "this model takes token ids, such as \"464 3290\"");
  }
}

TEST_CASE("No token is a target both in training and held out", "[examples][cpu]") {
  const auto [training, held_out] = cut_windows(arange(66), 3, "text");
  CHECK_THAT(held_out.ids, IsEqual(longs({0, 1, 2, 60, 61, 62}, {2, 3})));
  CHECK_THAT(held_out.targets, IsEqual(held_out.ids + 1));
  CHECK_THAT(training.ids, IsEqual(arange(3, 60).reshape({19, 3})));
  CHECK_THAT(training.targets, IsEqual(training.ids + 1));
  CHECK(cut_windows(arange(7), 3, "text").training.ids.size(0) == 1);
  CHECK_CAUSE(
      cut_windows(arange(6), 3, "text"),
      "6 tokens are too few: a window to train on and one to hold out take 7; give more data, or lower --context");
}

TEST_CASE("A sample prints as valid UTF-8 that gives a terminal no command", "[examples][cpu]") {
  CHECK(printable("añ\t猫\n👩\u200D🚀 שלום") == "añ\t猫\n👩\u200D🚀 שלום");
  CHECK(printable("\x1B[2J\a\r\x7F\0"s) == "�[2J����");
  CHECK(printable("\xC2\x9B \x9B \xE2\x80\xAE\xE2\x80\xAC") == "� � ��");
  CHECK(printable("\xC0\xAF \xED\xA0\x80 \xE7\x8C") == "�� ��� ��");
}

TEST_CASE("A GPT's features depend on no later token", "[examples]") {
  const Gpt model = tiny_gpt();
  model.to(test_device());
  model.eval();
  const Tensor features = model.features(longs({1, 2, 3, 4, 1, 2, 3, 9}, {2, 4})).detach();
  CHECK_THAT(features[0].narrow(0, 0, 3), IsClose(features[1].narrow(0, 0, 3)));
  CHECK_THAT(features[0][3], !IsClose(features[1][3]));
}

TEST_CASE("A GPT's weights load in each form that they are published in", "[examples][cpu]") {
  const Folder folder;
  const std::string file = folder / "model.safetensors";
  const Gpt model = tiny_gpt();
  save_pretrained(folder.path(), model);
  StateDict published = load_safetensors(file);
  CHECK_THAT(published.at("transformer.h.1.mlp.c_fc.weight"),
             IsEqual(model.h[1].mlp.c_fc.weight.detach().transpose(0, 1)));
  const Gpt loaded = load_pretrained(folder.path());
  files::check_same(loaded.state_dict(), model.state_dict());
  CHECK(loaded.config.heads == 2);
  CHECK(loaded.config.dropout == 0.25);

  StateDict bare{{"h.0.attn.bias", ones({1, 1, 5, 5})},
                 {"h.0.attn.masked_bias", tensor(-1e4F)},
                 {"lm_head.weight", model.wte.weight.detach()}};
  for (const auto& [name, x] : published) bare[name.substr(name.find('.') + 1)] = x;
  save_safetensors(file, bare);
  files::check_same(load_pretrained(file).state_dict(), model.state_dict());

  std::filesystem::remove(folder / "config.json");
  save_safetensors(file, to_transformers(tiny_gpt(128, 2).state_dict()));
  CHECK(load_pretrained(file).config.heads == 2);
}

TEST_CASE("Weights that are not a GPT-2's are refused", "[examples][cpu]") {
  const Folder folder;
  const auto load = [&](const std::string& name, const Tensor& x, const std::string& settings = R"({"n_head": 2})") {
    StateDict published = to_transformers(tiny_gpt().state_dict());
    published[name] = x;
    save_safetensors(folder / "model.safetensors", published);
    std::ofstream(folder / "config.json") << settings;
    return load_pretrained(folder / "model.safetensors");
  };
  CHECK_CAUSE(load("lm_head.weight", ones({11, 8})), "lm_head.weight differs from wte.weight, but GPT-2 ties the two");
  CHECK_CAUSE(load("transformer.wpe.weight", ones({5})),
              "there is no matrix wpe.weight, so these are not the weights of a GPT-2");
  CHECK_CAUSE(load("score.weight", ones({2})), "load_state_dict: nothing was loaded; unexpected keys: score.weight");
  const auto with_settings = [&](const std::string& settings) { return load("h.0.attn.bias", ones({1}), settings); };
  CHECK_CAUSE(with_settings("{}"), "it needs a config.json beside it, with an n_head that divides the width 8");
  CHECK_CAUSE(with_settings(R"({"activation_function": "relu"})"),
              R"(its config.json has activation_function "relu", and only "gelu_new" is supported)");
  CHECK(cause_of([&] { with_settings("{"); }).starts_with("its config.json is damaged"));
}

}  // namespace reel::test
