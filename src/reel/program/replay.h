// A recording with its memory planned, ready to run any number of times.
#pragma once
#include <reel/program/recording.h>

namespace reel {

class Replay {
 public:
  /// Points the recording's calls at the planned memory. It must outlive this.
  explicit Replay(Recording& recording);

  /// False, and no kernel has run, if the program still holds a gradient from the last time.
  bool run(std::span<const Tensor* const> arguments, std::vector<Tensor>& results);

 private:
  // What runs in turn: one entry of the recording, or on a GPU several calls as a graph.
  struct Stage {
    const KernelCall* call = nullptr;  // If it is fixed.
    std::unique_ptr<KernelGraph> graph{};
    const Recording::Entry* entry = nullptr;
  };
  // A pointer in a call, and how far into its memory it leads.
  struct Slot {
    void* pointer;
    int64_t offset;
  };

  void place_temporaries();
  void make_stages();
  void place(size_t memory, char* start);
  void take_arguments(std::span<const Tensor* const> arguments);
  void run_stages();
  void run_changing(const Recording::Entry& entry);
  void publish_gradients() const;

  Recording& recording_;
  Backend& backend_;
  bool has_graphs_;  // Their addresses are fixed, so arguments and results are copied in and out.
  Ref<Storage> arena_;
  std::vector<char*> starts_;             // By memory.
  std::vector<std::vector<Slot>> slots_;  // Likewise.
  std::vector<Stage> stages_;
  std::vector<std::vector<Draw*>> draws_;                  // The uses of each draw.
  std::vector<Storage*> written_;                          // From outside.
  std::vector<std::pair<const Storage*, uint64_t>> lent_;  // Each gradient's, with the recording's own references.
};

}  // namespace reel
