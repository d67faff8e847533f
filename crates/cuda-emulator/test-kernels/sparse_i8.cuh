// Runs mma.sp for i8 on registers that the test supplies, in a single warp.
// It is part of faulty.cu, whose `Args` and `KERNEL` it uses.
#pragma once

#include "ptx/mma_sparse_8bit.cuh"

KERNEL(mma_sparse_i8) {
  struct Registers {
    int32_t sums[4];
    uint32_t a[4];
    uint32_t b[4];
    uint32_t metadata;
  };
  Registers& own = reinterpret_cast<Registers*>(args.data)[threadIdx.x];
  ptx::mma_sparse_m16n8k64(own.sums, own.a, own.b, own.metadata);
}
