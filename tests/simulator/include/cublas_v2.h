// The part of cuBLAS's interface that Reel uses, with the same names and meanings.
#pragma once
#include <cuda_runtime.h>

enum cublasStatus_t {
  CUBLAS_STATUS_SUCCESS,
  CUBLAS_STATUS_ALLOC_FAILED,
  CUBLAS_STATUS_INVALID_VALUE,
  CUBLAS_STATUS_NOT_SUPPORTED,
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasMath_t { CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION };
enum cublasComputeType_t { CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT };
enum cudaDataType_t { CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F };

using cublasHandle_t = struct cublasContext*;

const char* cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
                               int64_t m, int64_t n, int64_t k, const void* alpha, const void* a, cudaDataType_t a_type,
                               int64_t a_leading, const void* b, cudaDataType_t b_type, int64_t b_leading,
                               const void* beta, void* c, cudaDataType_t c_type, int64_t c_leading,
                               cublasComputeType_t compute, cublasGemmAlgo_t algorithm);

cublasStatus_t cublasGemmBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                      cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k, const void* alpha,
                                      const void* const* a, cudaDataType_t a_type, int64_t a_leading,
                                      const void* const* b, cudaDataType_t b_type, int64_t b_leading, const void* beta,
                                      void* const* c, cudaDataType_t c_type, int64_t c_leading, int64_t count,
                                      cublasComputeType_t compute, cublasGemmAlgo_t algorithm);

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                             cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k,
                                             const void* alpha, const void* a, cudaDataType_t a_type, int64_t a_leading,
                                             int64_t a_stride, const void* b, cudaDataType_t b_type, int64_t b_leading,
                                             int64_t b_stride, const void* beta, void* c, cudaDataType_t c_type,
                                             int64_t c_leading, int64_t c_stride, int64_t count,
                                             cublasComputeType_t compute, cublasGemmAlgo_t algorithm);
