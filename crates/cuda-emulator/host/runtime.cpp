// Joins a family's host build to the driver. Unlike the kernels, it is compiled without checks.

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "builtins.h"

namespace emulator {

// src/grid/interface.rs mirrors this.
struct Driver {
  void (*access)(const void* address, size_t size, size_t alignment, Space space, bool is_store);
  Dim3 (*coordinate)(Coordinate which);
  uint32_t (*thread)();
  void* (*dynamic_shared)();
  void (*meet)(const Instruction* instruction, Team team, void* operand, Apply apply);
  void (*poll)();
  void (*order_accesses)();
  void (*enqueue)(Queue queue, const Work* work);
  void (*commit)(Queue queue);
  void (*wait)(Queue queue, uint32_t pending);
  void (*poison)(void* address, size_t size);
  void (*fault)(const char* message, bool is_misalignment);
};

static Driver driver;

extern "C" __attribute__((visibility("default"))) void emulator_connect(const Driver* table) {
  driver = *table;
}

void fault(const char* format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  driver.fault(message, false);
  abort();
}

void check_load(const void* address, size_t size, size_t alignment, Space space) {
  driver.access(address, size, alignment, space, false);
}

void check_store(const void* address, size_t size, size_t alignment, Space space) {
  driver.access(address, size, alignment, space, true);
}

void meet_untyped(Instruction instruction, Team team, void* operand, Apply apply) {
  driver.meet(&instruction, team, operand, apply);
}

void poison(void* address, size_t size) { driver.poison(address, size); }
void* dynamic_shared() { return driver.dynamic_shared(); }
void poll() { driver.poll(); }
void order_accesses() { driver.order_accesses(); }
void enqueue(Queue queue, const Work& work) { driver.enqueue(queue, &work); }
void commit(Queue queue) { driver.commit(queue); }
void wait(Queue queue, uint32_t pending) { driver.wait(queue, pending); }
Dim3 coordinate(Coordinate which) { return driver.coordinate(which); }
unsigned lane() { return driver.thread() % 32; }

namespace {

bool has_lane(uint32_t mask, unsigned lane) { return mask >> lane & 1; }

template <class Visit>
void for_each_lane(uint32_t mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(__builtin_ctz(mask));
}

void add_votes(unsigned* const* votes, Team team) {
  unsigned sum = 0;
  for (unsigned thread = 0; thread < team.size; ++thread) sum += *votes[thread];
  for (unsigned thread = 0; thread < team.size; ++thread) *votes[thread] = sum;
}

void collect_votes(uint32_t* const* votes, Team team) {
  uint32_t all = 0;
  for_each_lane(team.mask, [&](unsigned lane) { all |= *votes[lane] << lane; });
  for_each_lane(team.mask, [&](unsigned lane) { *votes[lane] = all; });
}

struct Exchange {
  uint64_t sent;
  unsigned source;
  uint64_t received;
};

void exchange(Exchange* const* lanes, Team team) {
  for_each_lane(team.mask, [&](unsigned lane) {
    Exchange& mine = *lanes[lane];
    // Reading an absent lane is allowed, but its value is undefined.
    if (has_lane(team.mask, mine.source)) {
      mine.received = lanes[mine.source]->sent;
    } else {
      poison(&mine.received, sizeof mine.received);
    }
  });
}

// The lane that PTX's `shfl.sync` reads. Out of range, a lane reads itself.
unsigned source_lane(Shuffle mode, unsigned lane, unsigned operand, unsigned width) {
  const unsigned first = lane & ~(width - 1);
  const unsigned last = first + width - 1;
  operand %= 32;
  switch (mode) {
    case Shuffle::kIndex: return first + operand % width;
    case Shuffle::kUp: return lane >= first + operand ? lane - operand : lane;
    case Shuffle::kDown: return lane + operand <= last ? lane + operand : lane;
    case Shuffle::kXor: return (lane ^ operand) <= last ? lane ^ operand : lane;
  }
  abort();
}

struct Share {
  uint64_t sent;
  uint64_t* received;
};

void share_all(Share* const* lanes, Team team) {
  for_each_lane(team.mask, [&](unsigned to) {
    for_each_lane(team.mask, [&](unsigned from) { lanes[to]->received[from] = lanes[from]->sent; });
  });
}

}  // namespace

void sync_warp(uint32_t mask, Site site) {
  meet_untyped({"__syncwarp", site.file, site.line, false}, {32, mask}, nullptr, nullptr);
}

void sync_block(Site site) {
  meet_untyped({"__syncthreads", site.file, site.line, true}, kBlock, nullptr, nullptr);
}

unsigned count_in_block(const char* name, bool predicate, Site site) {
  unsigned vote = predicate;
  meet<add_votes>({name, site.file, site.line, true}, kBlock, vote);
  return vote;
}

uint32_t ballot(const char* name, uint32_t mask, bool predicate, Site site) {
  uint32_t vote = predicate;
  meet<collect_votes>({name, site.file, site.line, false}, {32, mask}, vote);
  return vote;
}

uint64_t shuffle(Shuffle mode, uint32_t mask, uint64_t bits, unsigned operand, int width,
                 Site site) {
  static constexpr const char* kNames[] = {"__shfl_sync", "__shfl_up_sync", "__shfl_down_sync",
                                           "__shfl_xor_sync"};
  const char* name = kNames[static_cast<int>(mode)];
  if (width < 1 || width > 32 || (width & (width - 1)) != 0) {
    fault("%s has width %d, which is not a power of two up to 32", name, width);
  }
  Exchange mine{bits, source_lane(mode, lane(), operand, width), 0};
  meet<exchange>({name, site.file, site.line, false}, {32, mask}, mine);
  return mine.received;
}

void share(const char* name, uint32_t mask, uint64_t bits, uint64_t (&all)[32], Site site) {
  Share mine{bits, all};
  meet<share_all>({name, site.file, site.line, false}, {32, mask}, mine);
}

}  // namespace emulator

// The calls that g++ plants in the kernels under -fsanitize. No sanitizer library is linked.
extern "C" {

using emulator::Space;

static void check_volatile(void* address, size_t size, bool is_store) {
  emulator::order_accesses();
  emulator::driver.access(address, size, 1, Space::kAny, is_store);
  emulator::order_accesses();
  if (!is_store) emulator::poll();
}

#define ACCESS_HOOKS(size)                                                               \
  void __tsan_read##size(void* at) { emulator::check_load(at, size, 1, Space::kAny); }   \
  void __tsan_write##size(void* at) { emulator::check_store(at, size, 1, Space::kAny); } \
  void __tsan_volatile_read##size(void* at) { check_volatile(at, size, false); }         \
  void __tsan_volatile_write##size(void* at) { check_volatile(at, size, true); }

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

void __tsan_init() {}

void __tsan_read_range(void* address, size_t size) {
  emulator::check_load(address, size, 1, Space::kAny);
}

void __tsan_write_range(void* address, size_t size) {
  emulator::check_store(address, size, 1, Space::kAny);
}

struct SourceLocation {
  const char* file;
  uint32_t line, column;
};

struct TypeMismatch {
  SourceLocation location;
  const void* type;
  unsigned char log2_alignment;
};

void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, void* address) {
  char message[512];
  snprintf(message, sizeof message, "misaligned access at %s:%u: %p is not a multiple of %u",
           mismatch->location.file, mismatch->location.line, address,
           1u << mismatch->log2_alignment);
  emulator::driver.fault(message, true);
}

// A card gives an undefined quotient, whereas the host would kill the process.
void __ubsan_handle_divrem_overflow(const SourceLocation* location, void*, void*) {
  emulator::fault("integer division by zero at %s:%u", location->file, location->line);
}

}  // extern "C"
