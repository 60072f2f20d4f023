#include <reel/core/device.h>
#include <reel/core/fail.h>

#include <charconv>
#include <ostream>

namespace reel {

Device Device::cuda(int index) {
  if (index < 0 || index >= kMaxGpus) {
    fail<ValueError>("Device::cuda", "the index {} is not between 0 and {}", index, kMaxGpus - 1);
  }
  Device device;
  device.gpu_ = static_cast<int16_t>(index);
  return device;
}

Device Device::best() { return cuda_available() ? cuda() : cpu(); }

Device Device::parse(std::string_view text) {
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (text == "auto") return best();
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int index = 0;
    const auto [end, error] = std::from_chars(text.begin() + kPrefix.size(), text.end(), index);
    if (error == std::errc{} && end == text.end()) return cuda(index);
  }
  fail<ValueError>("Device::parse", "'{}' is not a device; write cpu, cuda, cuda:N or auto", text);
}

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index()); }

std::ostream& operator<<(std::ostream& stream, Device device) { return stream << to_string(device); }

}  // namespace reel
