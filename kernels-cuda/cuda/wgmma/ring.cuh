// The ring of stages between the producer and the consumers. It runs on from one tile to the next.
#pragma once

#include "ptx/cluster.cuh"
#include "wgmma/form.cuh"

namespace sparse::wgmma {

// A wait of some ten seconds ends the kernel with an error, so that a fault cannot hang the card.
// Only the producer needs this, since it waits for every stage to come back. It counts the
// ticks that it sees, since the clock runs on while a block is preempted.
__device__ __forceinline__ void wait_or_trap(ptx::Mbarrier* barrier, uint32_t parity) {
  constexpr unsigned kTickCyclesLog2 = 26, kMostTicks = 256;
  if (ptx::mbarrier_try_wait(barrier, parity)) return;
  uint32_t ticks = 0, last = 0;
  while (!ptx::mbarrier_try_wait(barrier, parity)) {
    const uint32_t now = uint32_t(clock64()) >> kTickCyclesLog2;
    ticks += now != last;
    last = now;
    if (ticks > kMostTicks) __trap();
  }
}

// One thread's place in the ring.
template <typename F>
class Ring {
 public:
  using Shared = typename F::Shared;

  // Every thread of the cluster calls this first.
  static __device__ __forceinline__ void open(Shared& shared) {
    if (threadIdx.x == 0) {
#pragma unroll
      for (unsigned stage = 0; stage < F::kStages; ++stage) {
        ptx::mbarrier_init(&shared.full[stage], 1);
        ptx::mbarrier_init(&shared.empty[stage], F::kCluster * kConsumerWarps);
      }
      ptx::mbarrier_init_fence();
    }
    if constexpr (F::kCluster > 1) {
      ptx::cluster_arrive_relaxed();
      ptx::cluster_wait();
    } else {
      __syncthreads();
    }
  }

  __device__ __forceinline__ explicit Ring(Shared& shared) : shared_(shared) {}

  // The next stage, once the consumers of the whole cluster are done with it.
  __device__ __forceinline__ unsigned take_empty() {
    wait_or_trap(&shared_.empty[stage_], parity_ ^ 1);
    return advance();
  }

  // The next stage, once all its bytes have arrived.
  __device__ __forceinline__ unsigned take_full() {
    ptx::mbarrier_wait(&shared_.full[stage_], parity_);
    return advance();
  }

  // Passes over the stages that are the other consumer's.
  __device__ __forceinline__ void skip(uint32_t stages) {
    parity_ ^= (stage_ + stages) / F::kStages % 2;
    stage_ = (stage_ + stages) % F::kStages;
  }

  // Each consumer warp calls this for each stage, after the wait that covers its products.
  __device__ __forceinline__ void give_back(unsigned stage) const {
    const unsigned lane = threadIdx.x % kWarpSize;
    if constexpr (F::kCluster > 1) {
      if (lane < F::kCluster) ptx::mbarrier_arrive_cluster(&shared_.empty[stage], lane);
    } else {
      if (lane == 0) ptx::mbarrier_arrive(&shared_.empty[stage]);
    }
  }

  // The producer calls this last. It also keeps the block alive while a peer may still arrive here.
  __device__ __forceinline__ void close() {
#pragma unroll 1
    for (unsigned stage = 0; stage < F::kStages; ++stage) take_empty();
  }

 private:
  static constexpr unsigned kConsumerWarps = F::kSharers * kWarpgroupSize / kWarpSize;

  __device__ __forceinline__ unsigned advance() {
    const unsigned taken = stage_++;
    if (stage_ == F::kStages) stage_ = 0, parity_ ^= 1;
    return taken;
  }

  Shared& shared_;
  unsigned stage_ = 0;
  uint32_t parity_ = 0;
};

}  // namespace sparse::wgmma
