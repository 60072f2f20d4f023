#include <reel/reel.h>

#include <iostream>

int main() {
  using namespace reel;
  Tensor x = tensor({5.F, 6.F, 7.F}).requires_grad_();
  sum(index_select(x, tensor({2, 0, 2}))).backward();
  std::cout << x.grad() << '\n';
}
