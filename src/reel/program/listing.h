// What a Program has recorded.
#pragma once
#include <reel/core/storage.h>
#include <reel/program/symbols.h>

#include <string>
#include <vector>

namespace reel {

/// Placeholders keep this alive for their symbols' sake, and its statements hold placeholders: the Program breaks that
/// cycle by closing it.
class Listing final : public Symbols {
 public:
  enum class Source : uint8_t {
    op,
    feed,     ///< An input, or what `read` gives. A write to it goes to a copy.
    outside,  ///< A view of a tensor that is not a placeholder.
  };

  struct Value {
    Shape shape;
    DType dtype;
    size_t memory;  ///< The first value whose memory it may share.
    Source source = Source::op;
    std::string feed{};  ///< The name of an input.
  };

  /// A leaf that an argument was computed from before the program ran.
  struct Ancestor {
    Ref<Storage> storage;
    uint64_t version;
  };

  struct Statement {
    const char* op;
    Ref<Deferred> call;
    Effect effect;
    bool is_recording;
    std::optional<DType> autocast;
    std::vector<size_t> reads{};                   ///< The values among its arguments, in order.
    std::vector<size_t> writes{};                  ///< Those of them that it writes to.
    std::vector<size_t> atoms{};                   ///< The free sizes among its arguments.
    std::vector<std::optional<size_t>> results{};  ///< Nothing for an empty handle.
    bool updates_outside = false;                  ///< As `batch_norm` does its running statistics.
    std::vector<Ancestor> ancestors{};
  };

  /// Where a free size comes from.
  struct Origin {
    size_t value;
    int axis;
  };

  int64_t unknown_size(std::optional<int64_t> bound) override;
  std::vector<Tensor> record(const char* op, Ref<Deferred> call, Effect effect) override;

  Tensor input(const std::string& name, const Shape& shape, DType dtype);
  void close() noexcept;

  const std::vector<Value>& values() const { return values_; }
  const std::vector<Statement>& statements() const { return statements_; }
  const std::map<std::string, size_t>& inputs() const { return inputs_; }
  const std::map<size_t, Origin>& origins() const { return origins_; }
  /// An input's name in quotes, or "%" and a number.
  std::string name_of(size_t value) const;
  std::string text();

 private:
  std::vector<Tensor> append(Statement statement);
  Tensor add_value(Value value);

  std::vector<Value> values_;
  std::vector<Statement> statements_;
  std::map<std::string, size_t> inputs_;
  std::map<size_t, Origin> origins_;  // By atom.
  int input_symbols_ = 0;
  int unknown_symbols_ = 0;
  bool is_closed_ = false;
};

/// The one that this thread is running, or null.
extern REEL_THREAD_LOCAL const Listing* running_listing;

std::vector<Tensor> run_listing(Listing& listing, const std::map<std::string, Tensor>& feeds,
                                const std::vector<Tensor>& fetches);

}  // namespace reel
