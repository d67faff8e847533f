// Runs one tensor-core instruction on registers that the test supplies, in a single warp.
// It is part of faulty.cu, whose `Args` and `KERNEL` it uses.
#pragma once

#include "ptx/ldmatrix.cuh"
#include "ptx/mma_sparse.cuh"

struct Lane {
  float sums[4];
  uint32_t a[4];
  uint32_t b[4];
  uint32_t metadata;
};

__device__ Lane& own_lane(Args args) { return reinterpret_cast<Lane*>(args.data)[threadIdx.x]; }

template <unsigned kCount>
__device__ auto& first(uint32_t (&registers)[4]) {
  return reinterpret_cast<uint32_t (&)[kCount]>(registers);
}

// For the sparse form, `n` is the selector.
#define PRODUCTS(T)                                                            \
  KERNEL(mma_k16_##T) {                                                        \
    Lane& own = own_lane(args);                                                \
    ptx::mma_m16n8k16<T>(own.sums, own.a, first<2>(own.b));                    \
  }                                                                            \
  KERNEL(mma_k8_##T) {                                                         \
    Lane& own = own_lane(args);                                                \
    ptx::mma_m16n8k8<T>(own.sums, first<2>(own.a), first<1>(own.b));           \
  }                                                                            \
  KERNEL(mma_sparse_##T) {                                                     \
    Lane& own = own_lane(args);                                                \
    ptx::mma_sparse_m16n8k32<T>(own.sums, own.a, own.b, own.metadata, args.n); \
  }

PRODUCTS(f16)
PRODUCTS(bf16)

// Lanes below `n` take another branch.
KERNEL(mma_in_two_branches) {
  Lane& own = own_lane(args);
  if (threadIdx.x < args.n) {
    ptx::mma_m16n8k16<f16>(own.sums, own.a, first<2>(own.b));
  } else {
    ptx::mma_m16n8k16<f16>(own.sums, own.b, first<2>(own.a));
  }
}

// Element e of a lane's row is 8 * lane + e. The rows are scattered, and addressed `n` elements on.
template <unsigned kCount, bool kTransposed>
__device__ void load_rows(Args args) {
  __shared__ alignas(16) uint16_t rows[32][8];
  uint16_t* row = rows[threadIdx.x * 7 % 32];
  for (unsigned e = 0; e < 8; ++e) row[e] = 8 * threadIdx.x + e;
  __syncwarp();
  ptx::ldmatrix<kTransposed>(first<kCount>(own_lane(args).a), row + args.n);
}

KERNEL(ldmatrix_x1) { load_rows<1, false>(args); }
KERNEL(ldmatrix_x2) { load_rows<2, false>(args); }
KERNEL(ldmatrix_x4) { load_rows<4, false>(args); }
KERNEL(ldmatrix_x1_trans) { load_rows<1, true>(args); }
KERNEL(ldmatrix_x2_trans) { load_rows<2, true>(args); }
KERNEL(ldmatrix_x4_trans) { load_rows<4, true>(args); }
