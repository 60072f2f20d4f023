// The exceptions that Reel throws.
#pragma once
#include <reel/core/macros.h>

#include <stdexcept>
#include <string>

namespace REEL_PUBLIC reel {

/// The base of every exception from Reel. Its message starts with the name of the op.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}
};

/// An index, a label or an axis is out of range.
class IndexError : public virtual Error {
 public:
  explicit IndexError(const std::string& message) : Error(message) {}
};

/// A shape, a device or an option does not fit.
class ValueError : public virtual Error {
 public:
  explicit ValueError(const std::string& message) : Error(message) {}
};

/// The op is not defined for a dtype.
class TypeError : public virtual Error {
 public:
  explicit TypeError(const std::string& message) : Error(message) {}
};

/// More indices than the tensor has axes. Handlers of either base catch it.
class TooManyIndices : public IndexError, public ValueError {
 public:
  explicit TooManyIndices(const std::string& message) : Error(message), IndexError(message), ValueError(message) {}
};

/// A device cannot supply the memory asked for, even with its cache emptied.
class OutOfMemory : public virtual Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(message) {}
};

}  // namespace reel
