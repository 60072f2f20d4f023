#include <reel/core/sort_key.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

#include <vector>

namespace reel::cpu {

void sort(const SortCall& call) {
  visit_dtype(call.in.dtype, [&]<class T>() {
    if constexpr (!kIsComplex<T>) {
      const int64_t length = call.lanes.length;
      const int64_t inner = call.lanes.inner;
      const auto* const in = static_cast<const T*>(call.in.data);
      parallel_for(call.lanes.outer * inner, 4096 / length, [&](int64_t begin, int64_t end) {
        std::vector<std::pair<uint64_t, int64_t>> items(length);
        for (int64_t lane = begin; lane < end; ++lane) {
          const int64_t base = lane / inner * length * inner + lane % inner;
          for (int64_t k = 0; k < length; ++k) {
            const uint64_t key = sort_key(in[base + k * inner]);
            items[k] = {call.descending ? ~key : key, k};
          }
          std::sort(items.begin(), items.end());
          for (int64_t k = 0; k < length; ++k) {
            call.indices[base + k * inner] = items[k].second;
            if (call.values != nullptr)
              static_cast<T*>(call.values)[base + k * inner] = in[base + items[k].second * inner];
          }
        }
      });
    }
  });
}

}  // namespace reel::cpu
