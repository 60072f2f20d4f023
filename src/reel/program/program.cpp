#include <reel/core/fail.h>
#include <reel/program/listing.h>
#include <reel/program/program.h>

#include <ostream>

namespace reel {
namespace {

Listing& listing_in(const Ref<Object>& listing) {
  if (!listing) fail<ValueError>("Program", "it was moved from");
  return static_cast<Listing&>(*listing);
}

}  // namespace

Program::Program() : listing_(make_ref<Listing>()) {}

Program::Program(Program&& other) noexcept = default;

Program& Program::operator=(Program&& other) noexcept {
  Program old(std::move(other));
  std::swap(listing_, old.listing_);
  return *this;
}

Program::~Program() {
  if (listing_) static_cast<Listing&>(*listing_).close();
}

Tensor Program::input(const std::string& name, const Shape& shape, DType dtype) {
  return listing_in(listing_).input(name, shape, dtype);
}

Tensor Program::read(const Tensor& x) {
  if (!x.defined()) Tensor::throw_empty("read");
  const auto same = [](Tensor& value) { return value; };
  return listing_in(listing_).record("read", make_ref<DeferredCall<Tensor, Tensor>>(same, x), Effect::read)[0];
}

std::vector<Tensor> Program::run(const std::map<std::string, Tensor>& feeds, const std::vector<Tensor>& fetches) const {
  return run_listing(listing_in(listing_), feeds, fetches);
}

std::string to_string(const Program& program) { return listing_in(program.listing_).text(); }

std::ostream& operator<<(std::ostream& stream, const Program& program) { return stream << to_string(program); }

}  // namespace reel
