// Everything that Reel takes from cuBLAS. It is column-major, so it is asked for the transposed product, b' a'.
#include <cublas_v2.h>
#include <reel/core/error.h>
#include <reel/cuda/blas.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/pack.h>

namespace reel::cuda {
namespace {

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = std::string("matmul: cuBLAS failed: ") + cublasGetStatusString(status);
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw Error(message);
}

// Left to itself, cuBLAS finds working memory in another way inside a graph, and might choose other kernels there.
constexpr size_t kWorkspaceBytes = 32 << 20;

cublasStatus_t start(BlasState& blas) {
  if (blas.workspace == nullptr && cudaMalloc(&blas.workspace, kWorkspaceBytes) != cudaSuccess) {
    cudaGetLastError();
    blas.workspace = nullptr;
    return CUBLAS_STATUS_ALLOC_FAILED;
  }
  cublasHandle_t fresh = nullptr;
  if (const cublasStatus_t status = cublasCreate(&fresh); status != CUBLAS_STATUS_SUCCESS) return status;
  blas.handle = fresh;
  // No TF32, which is off unless asked for, and no partial sums rounded to 16 bits.
  check_blas(cublasSetMathMode(fresh, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  return CUBLAS_STATUS_SUCCESS;
}

cublasHandle_t handle_of(Context& context) {
  BlasState& blas = context.blas();
  if (blas.handle == nullptr && start(blas) != CUBLAS_STATUS_SUCCESS) {
    context.allocator().trim();  // Its memory comes from the driver, whose memory the cache may be holding.
    check_blas(start(blas));
  }
  if (blas.stream != context.stream()) {
    check_blas(cublasSetStream(blas.handle, context.stream()));  // It forgets the workspace.
    check_blas(cublasSetWorkspace(blas.handle, blas.workspace, kWorkspaceBytes));
    blas.stream = context.stream();
  }
  return blas.handle;
}

cudaDataType_t type_of(DType dtype) {
  switch (dtype) {
    case float16: return CUDA_R_16F;
    case bfloat16: return CUDA_R_16BF;
    case float32: return CUDA_R_32F;
    case float64: return CUDA_R_64F;
    case complex64: return CUDA_C_32F;
    default: return CUDA_C_64F;
  }
}

cublasOperation_t operation_of(const Matrix& matrix) { return matrix.column_major ? CUBLAS_OP_T : CUBLAS_OP_N; }

// 1 or 0 in the type that products of `dtype` accumulate in. A real type reads just the first part.
const void* scalar(DType dtype, bool one) {
  alignas(16) static constexpr float kFloats[2][2] = {{0, 0}, {1, 0}};
  alignas(16) static constexpr double kDoubles[2][2] = {{0, 0}, {1, 0}};
  return real_dtype(dtype) == float64 ? static_cast<const void*>(kDoubles[int{one}]) : kFloats[int{one}];
}

using Addresses = std::array<std::byte*, 3>;  // Out, a, b.

__global__ void address_kernel(void** table, int64_t count, Addresses bases, int64_t element_bytes,
                               const __grid_constant__ Offsets<int64_t, 3> batch) {
  for (int64_t step = thread_in_grid(); step < count; step += threads_in_grid()) {
    const std::array<int64_t, 3> offsets = batch(step);
    for (int i = 0; i < 3; ++i) table[i * count + step] = bases[i] + offsets[i] * element_bytes;
  }
}

// cuBLAS cannot see the addresses in a table, and so assumes that they are aligned.
bool suits_table(const Addresses& bases, const Loop<3>& batch, int64_t element_bytes) {
  for (int i = 0; i < 3; ++i) {
    if (!is_aligned(bases[i])) return false;
    for (int axis = 0; axis < batch.rank; ++axis) {
      if (batch.strides[axis][i] * element_bytes % kPackBytes != 0) return false;
    }
  }
  return true;
}

void spread_bias(Context& context, const MatmulCall& call) {
  CopyCall spread{{call.out, call.dtype}, {const_cast<void*>(call.bias), call.dtype}, {}, false};
  spread.loop.add_outer(call.n, {1, 1});
  spread.loop.add_outer(call.m * call.batch.count, {call.n, 0});
  copy(context, spread);
}

}  // namespace

void blas_matmul(Context& context, const MatmulCall& call, Sums sums) {
  auto* const handle = handle_of(context);
  const cudaDataType_t type = type_of(call.dtype);
  const DType out_dtype = sums == Sums::rounded ? call.dtype : accumulation_dtype(call.dtype);
  const cudaDataType_t out_type = type_of(out_dtype);
  const cublasComputeType_t compute = real_dtype(call.dtype) == float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  const void* const alpha = scalar(call.dtype, true);
  const void* const beta = scalar(call.dtype, call.bias != nullptr || sums == Sums::added);
  const auto bytes = [](const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); };
  const Addresses bases{bytes(call.out), bytes(call.a.data), bytes(call.b.data)};
  const int64_t element_bytes = size_of(call.dtype);
  const Loop<3>& batch = call.batch;
  if (call.bias != nullptr) spread_bias(context, call);

  if (batch.count == 1) {
    check_blas(cublasGemmEx_64(handle, operation_of(call.b), operation_of(call.a), call.n, call.m, call.k, alpha,
                               call.b.data, type, call.b.leading, call.a.data, type, call.a.leading, beta, call.out,
                               out_type, call.n, compute, CUBLAS_GEMM_DEFAULT));
  } else if (batch.rank > 1 && out_type == type && suits_table(bases, batch, element_bytes)) {
    const auto scratch = context.scratch<void*>(3 * batch.count);
    void** const table = scratch.data();
    launch(context, address_kernel, {striding_blocks(context, batch.count)}, table, batch.count, bases, element_bytes,
           Offsets<int64_t, 3>(batch));
    check_blas(cublasGemmBatchedEx_64(handle, operation_of(call.b), operation_of(call.a), call.n, call.m, call.k, alpha,
                                      table + 2 * batch.count, type, call.b.leading, table + batch.count, type,
                                      call.a.leading, beta, table, type, call.n, batch.count, compute,
                                      CUBLAS_GEMM_DEFAULT));
  } else {
    // One call per step of all loops but the longest.
    const auto longest = std::max_element(batch.sizes.begin(), batch.sizes.begin() + batch.rank) - batch.sizes.begin();
    Loop<3> others;
    for (int axis = 0; axis < batch.rank; ++axis) {
      if (axis != longest) others.add_outer(batch.sizes[axis], batch.strides[axis]);
    }
    const auto [out_stride, a_stride, b_stride] = batch.strides[longest];
    for (int64_t step = 0; step < others.count; ++step) {
      const Loop<3>::Offsets offsets = others.offsets(step);
      const auto at = [&](int i) { return bases[i] + offsets[i] * size_of(i == 0 ? out_dtype : call.dtype); };
      check_blas(cublasGemmStridedBatchedEx_64(handle, operation_of(call.b), operation_of(call.a), call.n, call.m,
                                               call.k, alpha, at(2), type, call.b.leading, b_stride, at(1), type,
                                               call.a.leading, a_stride, beta, at(0), out_type, call.n, out_stride,
                                               batch.sizes[longest], compute, CUBLAS_GEMM_DEFAULT));
    }
  }
}

}  // namespace reel::cuda
