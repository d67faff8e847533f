// Clusters: blocks that run at the same time and can reach each other's shared memory. sm_90.
//
// A kernel asks for them with `__cluster_dims__`. Otherwise each block is a cluster of one. A block
// may reach a peer only once the peer is known to have started, and must not exit while a peer may
// still reach it. A `cluster_sync` at each end of the kernel settles both.
#pragma once

#include "ptx/shared_address.cuh"

namespace sparse::ptx {

#ifdef SPARSE_EMULATOR
#define SPARSE_RETURN(special, field) return emulator::hopper::cluster_place().field
#else
#define SPARSE_RETURN(special, field)              \
  uint32_t value;                                  \
  asm("mov.u32 %0, %%" special ";" : "=r"(value)); \
  return value
#endif

// This block's place in its cluster, and how many blocks that has.
__device__ __forceinline__ uint32_t cluster_rank() { SPARSE_RETURN("cluster_ctarank", rank); }
__device__ __forceinline__ uint32_t cluster_size() { SPARSE_RETURN("cluster_nctarank", size); }
// This cluster's place along x of the grid, and how many clusters lie along x.
__device__ __forceinline__ uint32_t cluster_id() { SPARSE_RETURN("clusterid.x", id); }
__device__ __forceinline__ uint32_t cluster_count() { SPARSE_RETURN("nclusterid.x", count); }
#undef SPARSE_RETURN

// Each thread alternates this and `cluster_wait`. Its earlier accesses are released.
__device__ __forceinline__ void cluster_arrive() {
#ifdef SPARSE_EMULATOR
  emulator::hopper::cluster_arrive(true);
#else
  asm volatile("barrier.cluster.arrive;" ::: "memory");
#endif
}

// Cheaper, as it releases only what this thread's `mbarrier_init_fence` covers.
__device__ __forceinline__ void cluster_arrive_relaxed() {
#ifdef SPARSE_EMULATOR
  emulator::hopper::cluster_arrive(false);
#else
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
}

// Waits until every thread of the cluster has arrived or exited.
__device__ __forceinline__ void cluster_wait() {
#ifdef SPARSE_EMULATOR
  emulator::hopper::cluster_wait();
#else
  asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void cluster_sync() {
  cluster_arrive();
  cluster_wait();
}

}  // namespace sparse::ptx
