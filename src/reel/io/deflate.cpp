#include <reel/cpu/parallel.h>
#include <reel/io/deflate.h>

#include <new>
#include <vector>

namespace reel::io {
namespace {

// On arrays that compress at all, NumPy's level 6 takes two to four times as long, for 5 to 20% fewer bytes.
constexpr int kLevel = 4;
// Smaller blocks share better among threads, and each starts with nothing to refer back to.
constexpr int64_t kBlockBytes = 256 << 10;
// More blocks in a round even out the threads' work, and hold more memory.
constexpr int64_t kBlocksPerThread = 8;
// What a flush may add to zlib's bound.
constexpr size_t kFlushBytes = 16;

Bytef* bytes_at(std::string_view data) { return reinterpret_cast<Bytef*>(const_cast<char*>(data.data())); }

}  // namespace

Deflater::Stream::Stream() : z_stream{} {
  if (deflateInit2(this, kLevel, Z_DEFLATED, -MAX_WBITS, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
}

std::string Deflater::Stream::compress(std::string_view block) {
  deflateReset(this);
  std::string out(deflateBound(this, block.size()) + kFlushBytes, ' ');
  next_in = bytes_at(block);
  avail_in = block.size();
  next_out = bytes_at(out);
  avail_out = out.size();
  deflate(this,
          Z_SYNC_FLUSH);  // Ends on a whole byte, so that blocks can be joined. With this much room it cannot fail.
  out.resize(total_out);
  return out;
}

std::string Deflater::compress_some(std::string_view& input, uint32_t& crc) {
  const std::string_view taken = input.substr(0, kBlocksPerThread * kBlockBytes * get_num_threads());
  input.remove_prefix(taken.size());
  crc = crc32_z(crc, bytes_at(taken), taken.size());

  std::vector<std::string> blocks((taken.size() + kBlockBytes - 1) / kBlockBytes);
  const int parts = cpu::parts_for(std::ssize(blocks), 1);
  while (std::ssize(streams_) < parts) streams_.emplace_back();
  cpu::for_each_part(parts, [&](int part) {
    for (size_t i = part; i < blocks.size(); i += parts) {
      blocks[i] = streams_[part].compress(taken.substr(i * kBlockBytes, kBlockBytes));
    }
  });
  std::string joined;
  for (const std::string& block : blocks) joined += block;
  return joined;
}

}  // namespace reel::io
