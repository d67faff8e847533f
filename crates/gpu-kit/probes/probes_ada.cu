// As probes.cu, for the wrappers that need sm_89.
//
// architecture: sm_89 or later

#include "ptx/mma_sparse_8bit.cuh"

using namespace sparse;

// Small integers, whose sums are exact even in 13 fraction bits.
__device__ void run_sparse_e4m3(const uint32_t* in, uint32_t* out) {
  uint32_t a[4] = {}, b[4] = {}, metadata = 0;
  const auto value = [](uint32_t random) { return uint32_t{narrow<e4m3>(random % 15 - 7.0f).bits}; };
  for (unsigned byte = 0; byte < 16; ++byte) {
    a[byte / 4] |= value(in[byte]) << byte % 4 * 8;
    b[byte / 4] |= value(in[byte] >> 8) << byte % 4 * 8;
  }
  for (unsigned nibble = 0; nibble < 8; ++nibble) {
    metadata |= (0xED9C84 >> 4 * (in[16 + nibble] % 6) & 0xf) << 4 * nibble;
  }
  float sums[4] = {1, 2, 3, 4};
  ptx::mma_sparse_e4m3_m16n8k64(sums, a, b, metadata);
  for (unsigned r = 0; r < 4; ++r) out[r] = static_cast<int32_t>(sums[r]);
}

#define PROBE(name, run)                                                       \
  extern "C" __global__ void probe_##name(const uint32_t* in, uint32_t* out) { \
    run(in + 32 * threadIdx.x, out + 4 * threadIdx.x);                         \
  }

PROBE(mma_sparse_e4m3, run_sparse_e4m3)
