#include <reel/core/backends.h>
#include <reel/core/storage.h>

#include <memory>

namespace reel {

static_assert(sizeof(Storage) <= pool::kGranule);

Ref<Storage> Storage::allocate_apart(Device device, int64_t bytes) {
  const auto give_back = [](void* header) { pool::free(header, pool::kGranule); };
  std::unique_ptr<void, decltype(give_back)> header(pool::allocate(pool::kGranule));
  CachingAllocator& allocator = backend_of(device).allocator();
  const Block block = allocator.allocate(bytes);
  return Ref<Storage>::adopt(new (header.release()) Storage(block, &allocator));
}

}  // namespace reel
