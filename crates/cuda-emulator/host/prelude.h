// Lets g++ compile a .cu file: CUDA's keywords, built-in variables and entry points.
#pragma once

// NVIDIA's and the standard headers come first, so that they are read as plain host code.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include <utility>

#include "intrinsics.h"
#include "warp.h"

#define __CUDA_ARCH__ SPARSE_EMULATOR

#undef __constant__
#undef __device__
#undef __forceinline__
#undef __global__
#undef __grid_constant__
#undef __host__
#undef __launch_bounds__
#undef __shared__
#define __constant__ static const
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __global__
#define __grid_constant__
#define __host__
#define __launch_bounds__(...)
// To g++ it would promise that no other thread changes the memory across a barrier.
#define __restrict__

// No static array reaches 64 KiB, so this alignment leaves a gap after each. It is also how
// src/host_library.rs knows shared variables from others.
#define __shared__ static __attribute__((used, aligned(65536)))
// Unlike nvcc, g++ refuses the standard spelling after `__shared__`.
#define alignas(bytes) __attribute__((aligned(bytes)))

#define memcpy emulator::checked_memcpy
#define memset emulator::checked_memset

#define threadIdx (emulator::coordinate(emulator::Coordinate::kThreadIndex))
#define blockIdx (emulator::coordinate(emulator::Coordinate::kBlockIndex))
#define blockDim (emulator::coordinate(emulator::Coordinate::kBlockSize))
#define gridDim (emulator::coordinate(emulator::Coordinate::kGridSize))
constexpr int warpSize = 32;

namespace emulator {

// src/host_library.rs mirrors this.
struct Entry {
  void (*call)(const void* const* arguments);
  size_t parameter_count;
  const size_t* parameter_sizes;
};

template <auto Kernel>
struct Signature;

template <class... Parameters, void (*Kernel)(Parameters...)>
struct Signature<Kernel> {
  static constexpr size_t kSizes[] = {sizeof(Parameters)..., 0};

  template <size_t... Index>
  EMULATOR_UNCHECKED static void unpack(const void* const* arguments,
                                        std::index_sequence<Index...>) {
    Kernel(*static_cast<const Parameters*>(arguments[Index])...);
  }

  static void call(const void* const* arguments) {
    unpack(arguments, std::index_sequence_for<Parameters...>());
  }

  static constexpr Entry kEntry{call, sizeof...(Parameters), kSizes};
};

}  // namespace emulator

// src/host_build.rs writes one of these for each kernel of the fatbin.
#define EMULATOR_ENTRY(name)                                                                      \
  extern "C" __attribute__((visibility("default"))) const emulator::Entry emulator_entry_##name = \
      emulator::Signature<name>::kEntry;
