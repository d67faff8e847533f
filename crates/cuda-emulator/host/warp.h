// CUDA's barriers and warp-wide functions.
#pragma once

#include "builtins.h"

#define EMULATOR_SITE emulator::Site site = emulator::Site::here()

namespace emulator {

template <class T>
uint64_t to_bits(T value) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

// nvcc promotes a narrow integer to int, which keeps its value too.
template <class T>
T shuffle_value(Shuffle mode, uint32_t mask, T value, unsigned operand, int width, Site site) {
  const uint64_t bits = shuffle(mode, mask, to_bits(value), operand, width, site);
  T received;
  __builtin_memcpy(&received, &bits, sizeof(T));
  return received;
}

// Folds `step(result, lane, that lane's bits)` over the lanes of `mask`.
template <class Result, class Step>
Result fold_lanes(const char* name, uint32_t mask, uint64_t bits, Site site, Result result,
                  Step step) {
  uint64_t all[32];
  share(name, mask, bits, all, site);
  for (unsigned lane = 0; lane < 32; ++lane) {
    if (mask >> lane & 1) result = step(result, lane, all[lane]);
  }
  return result;
}

}  // namespace emulator

inline void __syncthreads(EMULATOR_SITE) { emulator::sync_block(site); }

inline int __syncthreads_count(int predicate, EMULATOR_SITE) {
  return emulator::count_in_block("__syncthreads_count", predicate, site);
}

inline void __syncwarp(unsigned mask = emulator::kAllLanes, EMULATOR_SITE) {
  emulator::sync_warp(mask, site);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, EMULATOR_SITE) {
  return emulator::ballot("__ballot_sync", mask, predicate, site);
}

inline int __any_sync(unsigned mask, int predicate, EMULATOR_SITE) {
  return emulator::ballot("__any_sync", mask, predicate, site) != 0;
}

inline int __all_sync(unsigned mask, int predicate, EMULATOR_SITE) {
  return emulator::ballot("__all_sync", mask, predicate, site) == mask;
}

#define EMULATOR_SHUFFLE(name, mode)                                                            \
  template <class T>                                                                            \
  T name(unsigned mask, T value, unsigned operand, int width = 32, EMULATOR_SITE) {             \
    return emulator::shuffle_value(emulator::Shuffle::mode, mask, value, operand, width, site); \
  }

EMULATOR_SHUFFLE(__shfl_sync, kIndex)
EMULATOR_SHUFFLE(__shfl_up_sync, kUp)
EMULATOR_SHUFFLE(__shfl_down_sync, kDown)
EMULATOR_SHUFFLE(__shfl_xor_sync, kXor)

template <class T>
unsigned __match_any_sync(unsigned mask, T value, EMULATOR_SITE) {
  const uint64_t mine = emulator::to_bits(value);
  const auto step = [=](unsigned equal, unsigned lane, uint64_t bits) {
    return equal | unsigned{bits == mine} << lane;
  };
  return emulator::fold_lanes("__match_any_sync", mask, mine, site, 0u, step);
}

template <class T>
T __reduce_add_sync(unsigned mask, T value, EMULATOR_SITE) {
  const auto step = [](T sum, unsigned, T own) -> T { return unsigned(sum) + unsigned(own); };
  const uint64_t mine = emulator::to_bits(value);
  return emulator::fold_lanes<T>("__reduce_add_sync", mask, mine, site, 0, step);
}
