// The parts of CUDA's built-ins that runtime.cpp implements. They are called so often that they
// take everything by value and are compiled without access checks.
#pragma once

#include "model.h"

namespace emulator {

// src/grid/interface.rs mirrors these two.
enum class Coordinate : uint32_t { kThreadIndex, kBlockIndex, kBlockSize, kGridSize };
struct Dim3 {
  unsigned x, y, z;
};

struct Site {
  const char* file;
  uint32_t line;

  // As a default argument, this gives the line of the call.
  static constexpr Site here(const char* file = __builtin_FILE(),
                             uint32_t line = __builtin_LINE()) {
    return {file, line};
  }
};

enum class Shuffle { kIndex, kUp, kDown, kXor };

// A thread's coordinates never change, so the compiler may keep them across a barrier.
__attribute__((const)) Dim3 coordinate(Coordinate which);
__attribute__((const)) unsigned lane();

void sync_warp(uint32_t mask, Site site);
void sync_block(Site site);
unsigned count_in_block(const char* name, bool predicate, Site site);
uint32_t ballot(const char* name, uint32_t mask, bool predicate, Site site);
uint64_t shuffle(Shuffle mode, uint32_t mask, uint64_t bits, unsigned operand, int width,
                 Site site);
// Gives every lane of `mask` the bits of all of them.
void share(const char* name, uint32_t mask, uint64_t bits, uint64_t (&all)[32], Site site);

}  // namespace emulator
