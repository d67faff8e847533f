// What warps with different jobs need: a leader, barriers of their own, and a share of registers.
#pragma once

#include "ptx/call_site.cuh"
#include "ptx/shared_address.cuh"

namespace sparse::ptx {

// True in one lane: always the same, but not always lane 0. All 32 lanes must call. sm_90.
__device__ __forceinline__ bool elect_one(SPARSE_ONLY_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::meet_untyped({"elect", site.file, site.line, false}, emulator::kWarp, nullptr, nullptr);
  // Any lane but 0 exposes a kernel that assumes 0.
  return emulator::lane() == 5;
#else
  uint32_t is_leader;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(is_leader));
  return is_leader;
#endif
}

// Waits until `threads` threads, in whole warps, have synced or arrived at barrier `id`. That is
// 1 to 15, since `__syncthreads` uses 0.
__device__ __forceinline__ void named_barrier_sync(uint32_t id, uint32_t threads SPARSE_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::named_barrier(emulator::at("bar.sync", site), id, threads, true);
#else
  asm volatile("bar.sync %0, %1;" : : "r"(id), "r"(threads) : "memory");
#endif
}

// Counts towards `threads` without waiting.
__device__ __forceinline__ void named_barrier_arrive(uint32_t id,
                                                     uint32_t threads SPARSE_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::named_barrier(emulator::at("bar.arrive", site), id, threads, false);
#else
  asm volatile("bar.arrive %0, %1;" : : "r"(id), "r"(threads) : "memory");
#endif
}

// setmaxnreg: a whole warpgroup sets its registers per thread. A block has only those it was
// launched with, so an increase waits until other warpgroups have given up enough. The kernel
// needs `__launch_bounds__(THREADS, MIN_BLOCKS)`, which fixes that number. `kRegisters` is a
// multiple of 8 from 24 to 256. sm_90a.
template <unsigned kRegisters>
__device__ __forceinline__ void setmaxnreg_inc(SPARSE_ONLY_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::set_registers(emulator::at("setmaxnreg.inc", site), kRegisters, true);
#else
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(kRegisters));
#endif
}

template <unsigned kRegisters>
__device__ __forceinline__ void setmaxnreg_dec(SPARSE_ONLY_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::set_registers(emulator::at("setmaxnreg.dec", site), kRegisters, false);
#else
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(kRegisters));
#endif
}

}  // namespace sparse::ptx
