// Stands in for cuSPARSE and cuBLAS in a rehearsal, where device memory is the host's.
//
// It is compiled against NVIDIA's headers and reads every argument by their names. So a wrong
// constant, argument order or layout in the worker's bindings gives an error or a wrong product.

#include <cublas_v2.h>
#include <cuda.h>
#include <cusparse.h>

#include <algorithm>
#include <functional>
#include <vector>

struct cusparseContext {
  cudaStream_t stream;
};
struct cublasContext {
  cudaStream_t stream;
};

struct Dense {
  void* values;
  cudaDataType type;
  int64_t rows, cols, row_stride, col_stride;

  template <class Use>
  auto with(int64_t row, int64_t col, Use use) const {
    const int64_t index = row * row_stride + col * col_stride;
    if (type == CUDA_R_64F) return use(static_cast<double*>(values)[index]);
    if (type == CUDA_R_32F) return use(static_cast<float*>(values)[index]);
    if (type == CUDA_R_16F) return use(static_cast<__half*>(values)[index]);
    if (type == CUDA_R_16BF) return use(static_cast<__nv_bfloat16*>(values)[index]);
    __builtin_trap();
  }
  double get(int64_t row, int64_t col = 0) const {
    return with(row, col, [](auto& value) { return static_cast<double>(value); });
  }
};
struct cusparseDnVecDescr : Dense {};
struct cusparseDnMatDescr : Dense {};

struct Entry {
  int64_t row, col;
  double value;
};
struct cusparseSpMatDescr {
  int64_t rows, cols;
  std::vector<int> vector_algorithms;
  std::vector<int> matrix_algorithms;
  std::vector<Entry> entries;
};

namespace {

using Sparse = cusparseSpMatDescr;
constexpr size_t kBufferBytes = 16;

#define REQUIRE(condition) \
  if (!(condition)) return CUSPARSE_STATUS_INVALID_VALUE

Dense vector(const void* values, cudaDataType type, int64_t size = 0) {
  return {const_cast<void*>(values), type, size, 1, 1, 0};
}

bool are_plain(cusparseIndexType_t offsets, cusparseIndexType_t columns, cusparseIndexBase_t base) {
  return offsets == CUSPARSE_INDEX_32I && columns == offsets && base == CUSPARSE_INDEX_BASE_ZERO;
}

int index_at(const void* indices, int64_t place) { return static_cast<const int*>(indices)[place]; }

// Queues Y = A X. The job is never freed, since a graph may replay it.
cusparseStatus_t multiply(cudaStream_t stream, const Sparse* a, Dense x, Dense y, const void* alpha,
                          const void* beta, cudaDataType compute) {
  REQUIRE(stream && a->rows == y.rows && a->cols == x.rows && x.cols == y.cols);
  REQUIRE(compute == (y.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F));
  REQUIRE(vector(alpha, compute).get(0) == 1 && vector(beta, compute).get(0) == 0);
  auto* job = new std::function<void()>([=] {
    for (int64_t col = 0; col < y.cols; ++col) {
      std::vector<double> sums(y.rows);
      for (const Entry& entry : a->entries) sums[entry.row] += entry.value * x.get(entry.col, col);
      for (int64_t row = 0; row < y.rows; ++row) {
        y.with(row, col, [&](auto& value) { value = sums[row]; });
      }
    }
  });
  const auto run = [](void* job) { (*static_cast<std::function<void()>*>(job))(); };
  REQUIRE(cuLaunchHostFunc(stream, run, job) == CUDA_SUCCESS);
  return CUSPARSE_STATUS_SUCCESS;
}

bool contains(const std::vector<int>& algorithms, int wanted) {
  return std::count(algorithms.begin(), algorithms.end(), wanted) > 0;
}

cusparseStatus_t check_vector_call(cusparseOperation_t op, const Sparse* a, cusparseSpMVAlg_t alg) {
  REQUIRE(op == CUSPARSE_OPERATION_NON_TRANSPOSE);
  return contains(a->vector_algorithms, alg) ? CUSPARSE_STATUS_SUCCESS
                                             : CUSPARSE_STATUS_NOT_SUPPORTED;
}

}  // namespace

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  *handle = new cusparseContext{};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseGetVersion(cusparseHandle_t, int* version) {
  *version = 0;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateBsr(cusparseSpMatDescr_t* out, int64_t block_rows,
                                   int64_t block_cols, int64_t blocks, int64_t height,
                                   int64_t width, void* offsets, void* columns, void* values,
                                   cusparseIndexType_t offset_type, cusparseIndexType_t column_type,
                                   cusparseIndexBase_t base, cudaDataType type,
                                   cusparseOrder_t order) {
  REQUIRE(are_plain(offset_type, column_type, base) && index_at(offsets, block_rows) == blocks);
  REQUIRE(order == CUSPARSE_ORDER_ROW || order == CUSPARSE_ORDER_COL);
  *out = new Sparse{
      block_rows * height, block_cols * width, {CUSPARSE_SPMV_BSR_ALG1}, {CUSPARSE_SPMM_BSR_ALG1}};
  for (int64_t row = 0; row < block_rows * height; ++row) {
    const int64_t band = row / height, i = row % height;
    for (int block = index_at(offsets, band); block < index_at(offsets, band + 1); ++block) {
      for (int64_t j = 0; j < width; ++j) {
        const int64_t inside = order == CUSPARSE_ORDER_ROW ? i * width + j : j * height + i;
        const double value = vector(values, type).get(block * height * width + inside);
        (*out)->entries.push_back({row, index_at(columns, block) * width + j, value});
      }
    }
  }
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateCsr(cusparseSpMatDescr_t* out, int64_t rows, int64_t cols,
                                   int64_t nnz, void* offsets, void* columns, void* values,
                                   cusparseIndexType_t offset_type, cusparseIndexType_t column_type,
                                   cusparseIndexBase_t base, cudaDataType type) {
  REQUIRE(cusparseCreateBsr(out, rows, cols, nnz, 1, 1, offsets, columns, values, offset_type,
                            column_type, base, type, CUSPARSE_ORDER_ROW) == 0);
  (*out)->vector_algorithms = {CUSPARSE_SPMV_CSR_ALG1, CUSPARSE_SPMV_CSR_ALG2};
  (*out)->matrix_algorithms = {CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2,
                               CUSPARSE_SPMM_CSR_ALG3};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateSlicedEll(cusparseSpMatDescr_t* out, int64_t rows, int64_t cols,
                                         int64_t nnz, int64_t stored, int64_t height, void* offsets,
                                         void* columns, void* values,
                                         cusparseIndexType_t offset_type,
                                         cusparseIndexType_t column_type, cusparseIndexBase_t base,
                                         cudaDataType type) {
  const int64_t slices = (rows + height - 1) / height;
  REQUIRE(are_plain(offset_type, column_type, base) && index_at(offsets, slices) == stored);
  *out = new Sparse{rows, cols, {CUSPARSE_SPMV_SELL_ALG1}, {}};
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = index_at(offsets, row / height) + row % height;
    for (int64_t place = first; place < index_at(offsets, row / height + 1); place += height) {
      if (index_at(columns, place) == -1) continue;
      (*out)->entries.push_back({row, index_at(columns, place), vector(values, type).get(place)});
    }
  }
  REQUIRE(static_cast<int64_t>((*out)->entries.size()) == nnz);
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateBlockedEll(cusparseSpMatDescr_t* out, int64_t rows, int64_t cols,
                                          int64_t block, int64_t length, void* columns,
                                          void* values, cusparseIndexType_t column_type,
                                          cusparseIndexBase_t base, cudaDataType type) {
  REQUIRE(are_plain(column_type, column_type, base) && length % block == 0);
  *out = new Sparse{rows, cols, {}, {CUSPARSE_SPMM_BLOCKED_ELL_ALG1}};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t slot = 0; slot < length; ++slot) {
      const int64_t first = index_at(columns, (row / block * length + slot) / block) * block;
      const double value = vector(values, type).get(row * length + slot);
      (*out)->entries.push_back({row, first + slot % block, value});
    }
  }
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t* out, int64_t size, void* values,
                                     cudaDataType type) {
  *out = new cusparseDnVecDescr{vector(values, type, size)};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t* out, int64_t rows, int64_t cols,
                                     int64_t pitch, void* values, cudaDataType type,
                                     cusparseOrder_t order) {
  const bool by_rows = order == CUSPARSE_ORDER_ROW;
  REQUIRE((by_rows || order == CUSPARSE_ORDER_COL) && pitch >= (by_rows ? cols : rows));
  *out =
      new cusparseDnMatDescr{{values, type, rows, cols, by_rows ? pitch : 1, by_rows ? 1 : pitch}};
  return CUSPARSE_STATUS_SUCCESS;
}

#define VECTOR_CALL                                                                              \
  cusparseHandle_t handle, cusparseOperation_t op, const void *alpha, cusparseConstSpMatDescr_t a, \
      cusparseConstDnVecDescr_t x, const void *beta, cusparseDnVecDescr_t y, cudaDataType compute, \
      cusparseSpMVAlg_t algorithm

cusparseStatus_t cusparseSpMV_bufferSize(VECTOR_CALL, size_t* bytes) {
  *bytes = kBufferBytes;
  return check_vector_call(op, a, algorithm);
}

cusparseStatus_t cusparseSpMV_preprocess(VECTOR_CALL, void* buffer) {
  REQUIRE(buffer);
  return check_vector_call(op, a, algorithm);
}

cusparseStatus_t cusparseSpMV(VECTOR_CALL, void* buffer) {
  REQUIRE(buffer && check_vector_call(op, a, algorithm) == CUSPARSE_STATUS_SUCCESS);
  return multiply(handle->stream, a, *x, *y, alpha, beta, compute);
}

#define MATRIX_CALL                                                                               \
  cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_x, const void *alpha, \
      cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t x, const void *beta,                 \
      cusparseDnMatDescr_t y, cudaDataType compute, cusparseSpMMAlg_t algorithm

cusparseStatus_t cusparseSpMM_bufferSize(MATRIX_CALL, size_t* bytes) {
  REQUIRE(contains(a->matrix_algorithms, algorithm));
  *bytes = kBufferBytes;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMM_preprocess(MATRIX_CALL, void* buffer) {
  REQUIRE(buffer && contains(a->matrix_algorithms, algorithm));
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMM(MATRIX_CALL, void* buffer) {
  REQUIRE(op_a == CUSPARSE_OPERATION_NON_TRANSPOSE && op_x == op_a);
  REQUIRE(buffer && contains(a->matrix_algorithms, algorithm));
  return multiply(handle->stream, a, *x, *y, alpha, beta, compute);
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext{};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion_v2(cublasHandle_t, int* version) {
  *version = 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t, void* workspace, size_t bytes) {
  return workspace && bytes ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  const bool is_transposed = op_a == CUBLAS_OP_T, is_double = compute == CUBLAS_COMPUTE_64F;
  const bool is_known = (is_transposed || op_a == CUBLAS_OP_N) && op_b == CUBLAS_OP_N &&
                        (is_double || compute == CUBLAS_COMPUTE_32F);
  if (!is_known) return CUBLAS_STATUS_INVALID_VALUE;
#if CUBLAS_VERSION >= 130100
  if (algorithm != CUBLAS_GEMM_DEFAULT && algorithm != CUBLAS_GEMM_AUTOTUNE) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
#endif
  const Dense left{const_cast<void*>(a), a_type, m, k, is_transposed ? lda : 1,
                   is_transposed ? 1 : lda};
  auto* entries = new Sparse{m, k};
  for (int row = 0; row < m; ++row) {
    for (int col = 0; col < k; ++col) entries->entries.push_back({row, col, left.get(row, col)});
  }
  const auto status =
      multiply(handle->stream, entries, {const_cast<void*>(b), b_type, k, n, 1, ldb},
               {c, c_type, m, n, 1, ldc}, alpha, beta, is_double ? CUDA_R_64F : CUDA_R_32F);
  return status == CUSPARSE_STATUS_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}
