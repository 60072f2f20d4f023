#include <reel/io/safetensors_header.h>

#include <nlohmann/json.hpp>

namespace reel::io {
namespace {

// Takes the parser's events and builds no tree, so it sees repeated keys and stops at the first thing out of place.
class HeaderReader final : public nlohmann::json::json_sax_t {
 public:
  HeaderReader(const Place& place, SafetensorsHeader& header) : place_(place), header_(header) {}

  bool start_object(size_t /*count*/) override {
    if (slot_ == kIgnored || slot_ == kRoot) return nest();
    if (slot_ != kEntry && slot_ != kMetadata) refuse();
    is_in_metadata_ = slot_ == kMetadata;
    fields_ = 0;
    return nest();
  }

  bool end_object() override {
    if (--depth_ != 1 || is_in_metadata_) return true;
    for (const Slot field : {kDType, kShape, kOffsets}) {
      if (!has(field)) here().fail("the header gives no {}", kFieldNames[field]);
    }
    return true;
  }

  bool start_array(size_t /*count*/) override {
    if (slot_ == kIgnored) return nest();
    if (slot_ != kShape && slot_ != kOffsets) refuse();
    slot_ = slot_ == kShape ? kSize : kBegin;
    return nest();
  }

  bool end_array() override {
    if (slot_ == kBegin || slot_ == kEnd) refuse();
    --depth_;
    return true;
  }

  bool key(std::string& name) override {
    if (depth_ == 1) {
      start_member(name);
    } else if (is_in_metadata_) {
      const auto [item, is_new] = header_.metadata.try_emplace(name);
      if (!is_new) place_.fail("the metadata has the key {} twice", in_quotes(name));
      item_ = &*item;
      slot_ = kText;
    } else if (depth_ == 2) {
      slot_ = static_cast<Slot>(std::ranges::find(kFieldNames, name) - kFieldNames.begin());
      if (slot_ != kIgnored && has(slot_)) here().fail("the header gives {} twice", name);
      fields_ |= 1U << slot_;
    }
    return true;
  }

  bool string(std::string& value) override {
    if (slot_ != kDType && slot_ != kText) return other_value();
    (slot_ == kDType ? entry().dtype : item_->second) = value;
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (slot_ == kSize) {
      add_axis(here(), entry().shape, value);
    } else if (slot_ == kBegin || slot_ == kEnd) {
      (slot_ == kBegin ? entry().begin : entry().end) = value;
      slot_ = slot_ == kBegin ? kEnd : kPastEnd;
    } else {
      return other_value();
    }
    return true;
  }

  bool null() override { return slot_ == kMetadata || other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other_value(); }
  bool binary(binary_t& /*value*/) override { return other_value(); }

  bool parse_error(size_t position, const std::string& token, const nlohmann::json::exception& /*error*/) override {
    constexpr size_t kShown = 40;
    place_.fail("the header is not valid JSON in UTF-8: the fault is at its byte {}, after {}", position,
                in_quotes(std::string_view(token).substr(token.size() - std::min(token.size(), kShown))));
  }

 private:
  // What the next value is.
  enum Slot { kDType, kShape, kOffsets, kIgnored, kRoot, kEntry, kMetadata, kText, kSize, kBegin, kEnd, kPastEnd };
  static constexpr std::array<std::string_view, kIgnored> kFieldNames{"dtype", "shape", "data_offsets"};
  // The format needs three levels. The rest are for fields that other writers add, which are ignored.
  static constexpr int kMaxDepth = 32;

  SafetensorsEntry& entry() const { return header_.entries.back(); }
  Place here() const { return place_.at(entry().name); }
  bool has(Slot field) const { return (fields_ >> field & 1) != 0; }

  void start_member(const std::string& name) {
    slot_ = name == kMetadataKey ? kMetadata : kEntry;
    if (slot_ == kEntry) {
      header_.entries.emplace_back().name = name;
    } else if (std::exchange(has_metadata_, true)) {
      place_.fail("the header has {} twice", kMetadataKey);
    }
  }

  bool nest() {
    if (++depth_ > kMaxDepth) here().fail("the header is nested more than {} deep", kMaxDepth);
    return true;
  }

  bool other_value() const {
    if (slot_ != kIgnored) refuse();
    return true;
  }

  [[noreturn]] void refuse() const {
    switch (slot_) {
      case kRoot: place_.fail("the header is not a JSON object");
      case kMetadata: place_.fail("{} is not a JSON object", kMetadataKey);
      case kText: place_.fail("the metadata's value for {} is not a string", in_quotes(item_->first));
      case kEntry: here().fail("it is not a JSON object with dtype, shape and data_offsets");
      case kDType: here().fail("the dtype is not a string");
      case kShape:
      case kSize: here().fail("the shape is not a list of whole numbers from 0 to 2^63");
      default: here().fail("data_offsets is not a pair of whole numbers from 0 to 2^64");
    }
  }

  const Place& place_;
  SafetensorsHeader& header_;
  Slot slot_ = kRoot;
  int depth_ = 0;
  unsigned fields_ = 0;  // A bit for each field that the present entry has had.
  bool has_metadata_ = false;
  bool is_in_metadata_ = false;
  Metadata::value_type* item_ = nullptr;
};

}  // namespace

SafetensorsHeader parse_safetensors_header(const Place& place, std::string_view text) {
  // The parser would take a null byte for the end, and so overlook what follows.
  if (text.contains('\0')) place.fail("the header is not valid JSON: it holds a null byte");
  SafetensorsHeader header;
  HeaderReader reader(place, header);
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &reader);
  return header;
}

}  // namespace reel::io
