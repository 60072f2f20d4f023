#include <reel/core/backends.h>
#include <reel/core/storage.h>

#include <memory>

namespace reel {

REEL_THREAD_LOCAL Recorder* recorder = nullptr;

static_assert(sizeof(Storage) <= pool::kGranule);

Ref<Storage> Storage::allocate_apart(Device device, int64_t bytes) {
  const auto give_back = [](void* header) { pool::free(header, pool::kGranule); };
  std::unique_ptr<void, decltype(give_back)> header(pool::allocate(pool::kGranule));
  CachingAllocator& allocator = backend_of(device).allocator();
  const Block block = allocator.allocate(bytes);
  Ref<Storage> storage = Ref<Storage>::adopt(new (header.release()) Storage(block, &allocator));
  if (recorder != nullptr) storage->lender_ = recorder->allocated(device, block.data, bytes);
  return storage;
}

Ref<Storage> Storage::borrow(Block block, Ref<Object> lender) {
  refuse_in_capture("borrows memory, which a replay might outlive; borrow it before the step");
  auto* const storage = new (pool::allocate(pool::kGranule)) Storage(block, nullptr);
  storage->lender_ = std::move(lender);
  storage->is_borrowed_ = true;
  return Ref<Storage>::adopt(storage);
}

void Storage::destroy_apart() noexcept {
  if (allocator_ != nullptr) allocator_->free(block_);
  this->~Storage();
  pool::free(this, pool::kGranule);
}

}  // namespace reel
