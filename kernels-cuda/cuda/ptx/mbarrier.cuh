// mbarrier: a barrier in shared memory that counts both arrivals and copied bytes. sm_90.
//
// A phase ends once its arrivals are all in, and copies have brought exactly the bytes expected.
// Some thread must see that before the next phase's first arrival, and no waiter may fall two
// phases behind. For use u of a ring's slot, counted from 0, the consumer waits on "full" with
// parity u % 2, and the producer on "empty" with the other parity.
#pragma once

#include "ptx/call_site.cuh"
#include "ptx/shared_address.cuh"

namespace sparse::ptx {

struct Mbarrier {
  uint64_t opaque;
};

// Before any use: `mbarrier_init_fence`, then a barrier over the block, or over the cluster if a
// peer uses it.
__device__ __forceinline__ void mbarrier_init(Mbarrier* barrier, uint32_t arrivals) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::mbarrier_init(shared_address(barrier), arrivals);
#else
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :
               : "r"(shared_address(barrier)), "r"(arrivals)
               : "memory");
#endif
}

// Covers the barriers that this thread has initialised.
__device__ __forceinline__ void mbarrier_init_fence() {
#ifdef SPARSE_EMULATOR
  emulator::hopper::mbarrier_init_fence();
#else
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
}

// One arrival for each thread that calls.
__device__ __forceinline__ void mbarrier_arrive(Mbarrier* barrier) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::mbarrier_arrive(shared_address(barrier), emulator::hopper::own_rank(), 0);
#else
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
               :
               : "r"(shared_address(barrier))
               : "memory");
#endif
}

// Adds `bytes` to what this phase waits for, then arrives. A peer's multicast counts too.
__device__ __forceinline__ void mbarrier_arrive_expect_tx(Mbarrier* barrier, uint32_t bytes) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::mbarrier_arrive(shared_address(barrier), emulator::hopper::own_rank(), bytes);
#else
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(shared_address(barrier)), "r"(bytes)
               : "memory");
#endif
}

// Arrives on the barrier at the same place in block `rank` of the cluster, which may be this one.
// It serves to hand back a buffer that has been read. It does not publish stores to a peer.
__device__ __forceinline__ void mbarrier_arrive_cluster(Mbarrier* barrier, uint32_t rank) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::mbarrier_arrive(shared_address(barrier), rank, 0);
#else
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      " mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
      :
      : "r"(shared_address(barrier)), "r"(rank)
      : "memory");
#endif
}

// Whether the phase with `parity` has ended. It waits for a while, then gives up. On a new barrier,
// parity 1 passes at once.
__device__ __forceinline__ bool mbarrier_try_wait(Mbarrier* barrier,
                                                  uint32_t parity SPARSE_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  return emulator::hopper::mbarrier_try_wait(emulator::at("mbarrier.try_wait", site),
                                            shared_address(barrier), parity);
#else
  uint32_t has_ended;
  asm volatile(
      "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
      " selp.u32 %0, 1, 0, p; }"
      : "=r"(has_ended)
      : "r"(shared_address(barrier)), "r"(parity)
      : "memory");
  return has_ended;
#endif
}

__device__ __forceinline__ void mbarrier_wait(Mbarrier* barrier, uint32_t parity SPARSE_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  while (!mbarrier_try_wait(barrier, parity, site)) continue;
#else
  asm volatile(
      "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
      " @!p bra AGAIN; }"
      :
      : "r"(shared_address(barrier)), "r"(parity)
      : "memory");
#endif
}

}  // namespace sparse::ptx
