// Matrix products through oneDNN and CBLAS. Whatever differs between oneDNN 2 and 3 is in this file.
#include <cblas.h>
#include <reel/core/fail.h>
#include <reel/cpu/product.h>
#include <reel/cpu/thread_limit.h>

#include <complex>
#include <limits>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>

namespace reel::cpu {
namespace {

struct Operand {
  bool transposed;
  int64_t leading;

  Operand(const Panel& panel, int64_t columns)
      : transposed(panel.step != 1 || panel.pitch < columns), leading(transposed ? panel.step : panel.pitch) {}
};

}  // namespace

void multiply_with_library(const Product& product, int threads) {
  const ThreadLimit limit(threads);
  const auto& [out, a, b, addend, m, n, k] = product;
  const bool adds = addend.data != nullptr;
  if (adds && addend.data != out.data) transfer(out, addend, {n, m});
  const Operand left(a, k);
  const Operand right(b, n);

  if (out.dtype == float32) {
    const dnnl_status_t status =
        dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', m, n, k, 1,
                   static_cast<const float*>(a.data), left.leading, static_cast<const float*>(b.data), right.leading,
                   adds ? 1 : 0, static_cast<float*>(out.data), out.pitch);
    if (status == dnnl_out_of_memory) fail<OutOfMemory>("matmul", "oneDNN could not allocate its working memory");
    if (status != dnnl_success) fail<Error>("matmul", "oneDNN failed with status {}", static_cast<int>(status));
    return;
  }

  const auto narrow = [](int64_t size) {
    constexpr int kLimit = std::numeric_limits<int>::max();
    if (size > kLimit) fail<ValueError>("matmul", "a size or stride of {} is beyond CBLAS's limit of {}", size, kLimit);
    return static_cast<int>(size);
  };
  const auto gemm = [&]<class T>(auto routine, auto alpha, auto beta) {
    routine(CblasRowMajor, left.transposed ? CblasTrans : CblasNoTrans, right.transposed ? CblasTrans : CblasNoTrans,
            narrow(product.m), narrow(product.n), narrow(product.k), alpha, static_cast<const T*>(product.a.data),
            narrow(left.leading), static_cast<const T*>(product.b.data), narrow(right.leading), beta,
            static_cast<T*>(product.out.data), narrow(product.out.pitch));
  };
  static constexpr std::array<std::complex<float>, 2> kFloats{0, 1};
  static constexpr std::array<std::complex<double>, 2> kDoubles{0, 1};
  switch (out.dtype) {
    case complex64: return gemm.operator()<void>(cblas_cgemm, &kFloats[1], &kFloats[adds ? 1 : 0]);
    case complex128: return gemm.operator()<void>(cblas_zgemm, &kDoubles[1], &kDoubles[adds ? 1 : 0]);
    default: return gemm.operator()<double>(cblas_dgemm, 1.0, adds ? 1.0 : 0.0);
  }
}

bool try_multiply_bfloat16(const Product& product, int threads) {
  using dnnl::memory;
  const ThreadLimit limit(threads);
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  const auto describe = [](const Panel& panel, int64_t rows, int64_t columns) {
    return memory::desc({rows, columns}, memory::data_type::bf16, memory::dims{panel.pitch, panel.step});
  };
  const memory::desc a = describe(product.a, product.m, product.k);
  const memory::desc b = describe(product.b, product.k, product.n);
  const memory::desc out = describe(product.out, product.m, product.n);
  const memory::desc bias = product.addend.data == nullptr ? memory::desc() : describe(product.out, 1, product.n);

  constexpr bool kAllowEmpty = true;
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul::primitive_desc plan(*engine, a, b, bias, out, dnnl::primitive_attr(), kAllowEmpty);
#else
  const dnnl::matmul::primitive_desc plan(dnnl::matmul::desc(a, b, bias, out), *engine, kAllowEmpty);
#endif
  if (!plan || std::string_view(plan.impl_info_str()).starts_with("ref")) return false;

  std::unordered_map<int, memory> arguments{{DNNL_ARG_SRC, memory(a, *engine, product.a.data)},
                                            {DNNL_ARG_WEIGHTS, memory(b, *engine, product.b.data)},
                                            {DNNL_ARG_DST, memory(out, *engine, product.out.data)}};
  if (product.addend.data != nullptr) arguments.emplace(DNNL_ARG_BIAS, memory(bias, *engine, product.addend.data));
  dnnl::stream stream(*engine);
  dnnl::matmul(plan).execute(stream, arguments);
  stream.wait();
  return true;
}

}  // namespace reel::cpu
