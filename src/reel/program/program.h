// Ops on placeholders, recorded once and run on inputs of any size.
#pragma once
#include <reel/core/size.h>
#include <reel/core/tensor.h>

#include <map>
#include <string>
#include <vector>

namespace REEL_PUBLIC reel {

/// An op that is given a placeholder is checked and recorded in its program, and returns another. `grad` of a
/// placeholder is recorded too. One thread builds a program; then any number may run it.
class Program {
 public:
  Program();
  Program(Program&& other) noexcept;
  Program& operator=(Program&& other) noexcept;
  ~Program();

  /// A placeholder for the feed called `name`. Each -1 in `shape` becomes a symbol, which stands for any size, 0
  /// included. A symbol of another placeholder ties the two sizes.
  Tensor input(const std::string& name, const Shape& shape, DType dtype = float32);

  /// A placeholder for whatever `x` holds when the program runs. Ops read a tensor in that way too, but an op on no
  /// placeholder at all runs at once: `sum(square(program.read(weight)))` follows the weight as it is trained.
  Tensor read(const Tensor& x);

  /// Computes `fetches`, and only what they need, on the device of the feeds. Feeds are left as they are. The results
  /// are tracked as those of the same ops would be.
  std::vector<Tensor> run(const std::map<std::string, Tensor>& feeds, const std::vector<Tensor>& fetches) const;

  /// The inputs, one line for each op, and the constraints between symbols.
  friend std::string to_string(const Program& program);

 private:
  Ref<Object> listing_;
};

std::string to_string(const Program& program);
std::ostream& operator<<(std::ostream& stream, const Program& program);

}  // namespace reel
