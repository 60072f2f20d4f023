// Plain loops that refuse what cuBLAS refuses, and what would fault inside it.
#include <cublas_v2.h>
#include <reel/core/element.h>

#include <vector>

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace {

using reel::convert;
using simulator::DeviceAccess;

reel::DType dtype_of(cudaDataType_t type) {
  constexpr std::array kDTypes{reel::float16, reel::bfloat16,  reel::float32,
                               reel::float64, reel::complex64, reel::complex128};
  return kDTypes.at(type);
}

bool is_aligned(const void* data, int64_t bytes) { return reinterpret_cast<uintptr_t>(data) % bytes == 0; }

// A column-major matrix, as it is after its operation.
struct Operand {
  const void* data;
  cublasOperation_t operation;
  int64_t rows, columns, leading;

  int64_t offset(int64_t row, int64_t column) const {
    return operation == CUBLAS_OP_N ? column * leading + row : row * leading + column;
  }

  bool is_valid(const DeviceAccess& access, int64_t element_bytes) const {
    return rows > 0 && columns > 0 && leading >= (operation == CUBLAS_OP_N ? rows : columns) &&
           is_aligned(data, element_bytes) && access.covers(data, (offset(rows - 1, columns - 1) + 1) * element_bytes);
  }

  template <class T>
  std::vector<reel::Accumulation<T>> dense() const {
    std::vector<reel::Accumulation<T>> values(rows * columns);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) {
        values[column * rows + row] = convert<reel::Accumulation<T>>(static_cast<const T*>(data)[offset(row, column)]);
      }
    }
    return values;
  }
};

template <class T, class Out, class Wide = reel::Accumulation<T>>
void multiply(Wide alpha, const Operand& a, const Operand& b, Wide beta, Out* c, int64_t c_leading) {
  const std::vector<Wide> left = a.dense<T>();
  const std::vector<Wide> right = b.dense<T>();
  for (int64_t column = 0; column < b.columns; ++column) {
    std::vector<Wide> sums(a.rows, Wide(0));
    for (int64_t level = 0; level < a.columns; ++level) {
      const Wide factor = right[column * b.rows + level];
      for (int64_t row = 0; row < a.rows; ++row) sums[row] += left[level * a.rows + row] * factor;
    }
    for (int64_t row = 0; row < a.rows; ++row) {
      Out& out = c[column * c_leading + row];
      out = convert<Out>(alpha * sums[row] + (beta == Wide(0) ? beta : beta * convert<Wide>(out)));
    }
  }
}

// One product. Its two factors are in host memory that never changes.
struct Product {
  Operand left, right;
  const void *alpha, *beta;
  void* out;
  int64_t out_leading;
  reel::DType dtype, out_dtype;

  Product on(const void* a, const void* b, void* c) const {
    Product moved = *this;
    moved.left.data = a;
    moved.right.data = b;
    moved.out = c;
    return moved;
  }

  // False if an operand is invalid.
  bool operator()() const {
    const DeviceAccess access;
    if (!left.is_valid(access, size_of(dtype)) || !right.is_valid(access, size_of(dtype)) ||
        !Operand{out, CUBLAS_OP_N, left.rows, right.columns, out_leading}.is_valid(access, size_of(out_dtype))) {
      return false;
    }
    reel::visit_dtype(dtype, [&]<class T>() {
      if constexpr (!std::is_integral_v<T>) {
        const auto read = [](const void* scalar) { return *static_cast<const reel::Accumulation<T>*>(scalar); };
        const auto into = [&](auto* c) { multiply<T>(read(alpha), left, right, read(beta), c, out_leading); };
        out_dtype != dtype ? into(static_cast<reel::Accumulation<T>*>(out)) : into(static_cast<T*>(out));
      }
    });
    return true;
  }
};

cublasStatus_t submit(cublasHandle_t handle, const Product& product, cudaDataType_t b_type, cublasComputeType_t compute,
                      std::function<bool()> work) {
  const reel::DType dtype = product.dtype;
  if (dtype_of(b_type) != dtype || (product.out_dtype != dtype && product.out_dtype != accumulation_dtype(dtype)) ||
      (compute == CUBLAS_COMPUTE_64F) != (real_dtype(dtype) == reel::float64)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  return handle->has_workspace && simulator::enqueue(handle->stream, std::move(work)) == cudaSuccess
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "the requested functionality is not supported"
                                               : "an unsupported value or parameter was passed";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  handle->has_workspace = DeviceAccess().covers(workspace, bytes);
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
                               int64_t m, int64_t n, int64_t k, const void* alpha, const void* a, cudaDataType_t a_type,
                               int64_t a_leading, const void* b, cudaDataType_t b_type, int64_t b_leading,
                               const void* beta, void* c, cudaDataType_t c_type, int64_t c_leading,
                               cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const Product product{{a, a_operation, m, k, a_leading},
                        {b, b_operation, k, n, b_leading},
                        alpha,
                        beta,
                        c,
                        c_leading,
                        dtype_of(a_type),
                        dtype_of(c_type)};
  return submit(handle, product, b_type, compute, product);
}

cublasStatus_t cublasGemmBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                      cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k, const void* alpha,
                                      const void* const* a, cudaDataType_t a_type, int64_t a_leading,
                                      const void* const* b, cudaDataType_t b_type, int64_t b_leading, const void* beta,
                                      void* const* c, cudaDataType_t c_type, int64_t c_leading, int64_t count,
                                      cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const Product product{{a, a_operation, m, k, a_leading},
                        {b, b_operation, k, n, b_leading},
                        alpha,
                        beta,
                        nullptr,
                        c_leading,
                        dtype_of(a_type),
                        dtype_of(c_type)};
  return submit(handle, product, b_type, compute, [=] {
    const DeviceAccess access;
    const size_t bytes = count * sizeof(void*);
    bool is_valid = access.covers(a, bytes) && access.covers(b, bytes) && access.covers(c, bytes);
    for (int64_t i = 0; i < count && is_valid; ++i) {
      is_valid = is_aligned(a[i], 16) && is_aligned(b[i], 16) && is_aligned(c[i], 16) && product.on(a[i], b[i], c[i])();
    }
    return is_valid;
  });
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                             cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k,
                                             const void* alpha, const void* a, cudaDataType_t a_type, int64_t a_leading,
                                             int64_t a_stride, const void* b, cudaDataType_t b_type, int64_t b_leading,
                                             int64_t b_stride, const void* beta, void* c, cudaDataType_t c_type,
                                             int64_t c_leading, int64_t c_stride, int64_t count,
                                             cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  if (a_stride < 0 || b_stride < 0 || c_stride < m * n) return CUBLAS_STATUS_INVALID_VALUE;
  const Product product{{a, a_operation, m, k, a_leading},
                        {b, b_operation, k, n, b_leading},
                        alpha,
                        beta,
                        c,
                        c_leading,
                        dtype_of(a_type),
                        dtype_of(c_type)};
  return submit(handle, product, b_type, compute, [=] {
    const int64_t bytes = size_of(product.dtype);
    bool is_valid = true;
    for (int64_t i = 0; i < count && is_valid; ++i) {
      is_valid = product.on(static_cast<const char*>(a) + i * a_stride * bytes,
                            static_cast<const char*>(b) + i * b_stride * bytes,
                            static_cast<char*>(c) + i * c_stride * size_of(product.out_dtype))();
    }
    return is_valid;
  });
}
