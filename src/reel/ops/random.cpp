#include <reel/core/constant.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/random.h>
#include <reel/ops/sort.h>
#include <reel/ops/transfer.h>

#include <mutex>
#include <numbers>

namespace reel {
namespace {

// Each call takes the next draw of a stream, whatever its size or device.
struct Stream {
  uint64_t seed, draw;
};

// The shared stream starts halfway, so that it never repeats the draws of the thread that seeded it.
constexpr uint64_t kFirstSharedDraw = uint64_t{1} << 63;

constinit std::mutex shared_mutex;
constinit Stream shared_stream{0, kFirstSharedDraw};
REEL_THREAD_LOCAL std::optional<Stream> own_stream;

Stream next_draw() {
  if (own_stream) return {own_stream->seed, own_stream->draw++};
  const std::lock_guard lock(shared_mutex);
  return {shared_stream.seed, shared_stream.draw++};
}

Tensor drawn(const Op& op, const Shape& shape, DType dtype, Distribution distribution, int64_t low = 0,
             uint64_t range = 0) {
  Tensor out = op.output(shape, dtype);
  const Stream stream = next_draw();
  const int64_t count = out.numel() * (is_complex(dtype) ? 2 : 1);
  if (count > 0) {
    op.launch(
        RandomCall{{out.data_ptr(), real_dtype(dtype)}, count, distribution, stream.seed, stream.draw, low, range});
  }
  return out;
}

Tensor drawn_floats(const char* name, const Shape& shape, DType dtype, Device device, Distribution distribution) {
  const Op op(name, device);
  if (!is_inexact(dtype)) op.fail<TypeError>("not defined for {}; use randint", name_of(dtype));
  Tensor out = drawn(op, shape, dtype, distribution);
  return is_complex(dtype) && distribution == Distribution::normal ? std::move(out) / std::numbers::sqrt2 : out;
}

Tensor drawn_like(const char* name, const Tensor& x, Distribution distribution) {
  if (!x.defined()) Tensor::throw_empty(name);
  return drawn_floats(name, x.shape(), x.dtype(), x.device(), distribution);
}

}  // namespace

void manual_seed(uint64_t seed) {
  own_stream = Stream{seed, 0};
  const std::lock_guard lock(shared_mutex);
  shared_stream = {seed, kFirstSharedDraw};
}

Tensor rand(const Shape& shape, DType dtype, Device device) {
  return drawn_floats("rand", shape, dtype, device, Distribution::uniform);
}

Tensor randn(const Shape& shape, DType dtype, Device device) {
  return drawn_floats("randn", shape, dtype, device, Distribution::normal);
}

Tensor rand_like(const Tensor& x) { return drawn_like("rand_like", x, Distribution::uniform); }

Tensor randn_like(const Tensor& x) { return drawn_like("randn_like", x, Distribution::normal); }

Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype, Device device) {
  const Op op("randint", device);
  if (low >= high) op.fail<ValueError>("there is no integer from {} up to {}", low, high);
  check_fits(op.name(), low, dtype);
  check_fits(op.name(), high - 1, dtype);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return drawn(op, shape, int64, Distribution::integer, low, range).to(dtype);
}

// The order of 63-bit keys, which all but never tie.
Tensor randperm(int64_t count, Device device) {
  return argsort(drawn(Op("randperm", device), {count}, int64, Distribution::integer, 0, uint64_t{1} << 63));
}

}  // namespace reel
