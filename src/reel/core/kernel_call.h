// A kernel call of any kind, kept to be compared with another, moved to other memory, and run again.
#pragma once
#include <reel/core/backend.h>
#include <reel/core/fields.h>

#include <cstring>
#include <memory>
#include <vector>

namespace reel {

/// For a call that has a place for a draw, and uses none.
inline constexpr Draw kNoDraw{0, UINT64_MAX};

/// It refers to its own fields, so it stays where it was made.
class KernelCall {
 public:
  KernelCall() = default;
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;
  virtual ~KernelCall() = default;

  virtual void run(Backend& backend) const = 0;

  std::vector<void*> pointers;  ///< Where the call keeps its pointers to device memory that are not null.
  std::vector<Draw*> draws;
  std::vector<uint64_t> words;  ///< Everything else in it.

 protected:
  template <class T>
  void take_apart(T& field) {
    if constexpr (std::is_same_v<T, Draw>) {
      if (field.number != kNoDraw.number) draws.push_back(&field);
    } else if constexpr (std::is_same_v<T, const char*>) {
      // An op's name, for errors.
    } else if constexpr (std::is_pointer_v<T>) {
      words.push_back(field != nullptr);
      if (field != nullptr) pointers.push_back(&field);
    } else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, Constant>) {
      const size_t end = words.size();
      words.resize(end + (sizeof(T) + 7) / 8);
      std::memcpy(&words[end], &field, sizeof(T));
    } else if constexpr (requires { field.add_outer(1, {}); }) {
      take_apart(field.rank);
      for (int axis = 0; axis < field.rank; ++axis) {
        take_apart(field.sizes[axis]);
        take_apart(field.strides[axis]);
      }
    } else if constexpr (requires { field.subspan(0); }) {
      const auto copy = std::make_shared<std::vector<typename T::value_type>>(field.begin(), field.end());
      lists_.push_back(copy);
      field = *copy;
      take_apart(*copy);
    } else if constexpr (requires { field.begin(); }) {
      words.push_back(field.size());
      for (auto& element : field) take_apart(element);
    } else {
      for_each_field(field, [this](auto& part) { take_apart(part); });
    }
  }

 private:
  std::vector<std::shared_ptr<void>> lists_;  // Those of the call's spans, which are in host memory.
};

template <class Call>
class KeptCall final : public KernelCall {
 public:
  explicit KeptCall(const Call& call) : call_(call) { take_apart(call_); }

  void run(Backend& backend) const override { backend.run(call_); }
  Call& fields() { return call_; }

 private:
  Call call_;
};

}  // namespace reel
