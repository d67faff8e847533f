// cp.async.bulk: one thread copies a run of bytes, or a box of a tensor, to shared memory. sm_90.
//
// The bytes count on `barrier`, and may be read by whoever has seen that phase end. A multicast
// writes to the same place, and counts on the same barrier, in each block whose rank's bit is set
// in `blocks`. Each of them expects the bytes itself, and must be done with what they replace.
#pragma once

#include "ptx/mbarrier.cuh"

namespace sparse::ptx {

// What `cuTensorMapEncodeTiled` writes. Pass it as a `const __grid_constant__` kernel parameter.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

// Both addresses and `bytes` are multiples of 16.
__device__ __forceinline__ void bulk_load(void* destination, const void* source, uint32_t bytes,
                                          Mbarrier* barrier) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::bulk_load(shared_address(destination), source, bytes, shared_address(barrier),
                             1u << emulator::hopper::own_rank());
#else
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];"
               :
               : "r"(shared_address(destination)), "l"(__cvta_generic_to_global(source)),
                 "r"(bytes), "r"(shared_address(barrier))
               : "memory");
#endif
}

__device__ __forceinline__ void bulk_load_multicast(void* destination, const void* source,
                                                    uint32_t bytes, Mbarrier* barrier,
                                                    uint16_t blocks) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::bulk_load(shared_address(destination), source, bytes, shared_address(barrier),
                             blocks);
#else
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1], %2, [%3], %4;"
               :
               : "r"(shared_address(destination)), "l"(__cvta_generic_to_global(source)),
                 "r"(bytes), "r"(shared_address(barrier)), "h"(blocks)
               : "memory");
#endif
}

// Loads the box whose first element is (x, y), x being contiguous and at a multiple of 16 bytes.
// Elements outside the tensor are filled in, and count as bytes too. `destination` is aligned to
// 128, or to 8 rows of a swizzled box.
__device__ __forceinline__ void tma_load_2d(void* destination, const TensorMap* map, int x, int y,
                                            Mbarrier* barrier) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::tensor_load(shared_address(destination), map, x, y, shared_address(barrier),
                               1u << emulator::hopper::own_rank());
#else
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(shared_address(destination)), "l"(map), "r"(x), "r"(y),
                 "r"(shared_address(barrier))
               : "memory");
#endif
}

__device__ __forceinline__ void tma_load_2d_multicast(void* destination, const TensorMap* map,
                                                      int x, int y, Mbarrier* barrier,
                                                      uint16_t blocks) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::tensor_load(shared_address(destination), map, x, y, shared_address(barrier),
                               blocks);
#else
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
               :
               : "r"(shared_address(destination)), "l"(map), "r"(x), "r"(y),
                 "r"(shared_address(barrier)), "h"(blocks)
               : "memory");
#endif
}

__device__ __forceinline__ void prefetch_tensor_map(const TensorMap* map) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::check_tensor_map(map);
#else
  asm volatile("prefetch.tensormap [%0];" : : "l"(map) : "memory");
#endif
}

// Orders this thread's ordinary stores to shared memory before a later `wgmma` or bulk copy of the
// same bytes. Each thread that stored calls it, and then meets the others at a barrier.
__device__ __forceinline__ void fence_proxy_async() {
#ifdef SPARSE_EMULATOR
  emulator::hopper::fence_proxy_async();
#else
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

}  // namespace sparse::ptx
