// What the models of Hopper's instructions can ask of the emulator. They share state between
// threads and blocks, so the driver holds them, in src/grid/hopper. Each function here is the
// instruction that its wrapper documents. A `uint32_t` address is one from `shared_address`.
#pragma once

#undef __cluster_dims__
#define __cluster_dims__(...)

namespace emulator {

inline Instruction at(const char* name, Site site) { return {name, site.file, site.line, true}; }

namespace hopper {

// src/grid/hopper.rs mirrors these three.

struct Place {
  uint32_t rank, size, id, count;
};

// One thread's operands. `a` is null if A is a tile, and `metadata` if A is dense.
struct Wgmma {
  void* sums;
  const uint32_t* a;
  const uint32_t* metadata;
  uint64_t a_tile, b_tile;
  uint32_t input, n, selector;
  bool a_is_mn_major, b_is_mn_major, accumulates;
};

struct Driver {
  uint32_t (*shared_address)(const void* pointer);
  uint64_t (*ticks)();
  Place (*cluster_place)();
  void (*cluster_arrive)(bool releases);
  void (*cluster_wait)();
  void (*named_barrier)(const Instruction&, uint32_t id, uint32_t threads, bool waits);
  void (*set_registers)(const Instruction&, uint32_t count, bool is_increase);
  void (*mbarrier_init)(uint32_t barrier, uint32_t arrivals);
  void (*mbarrier_init_fence)();
  void (*mbarrier_arrive)(uint32_t barrier, uint32_t rank, uint32_t bytes);
  bool (*mbarrier_try_wait)(const Instruction&, uint32_t barrier, uint32_t parity);
  void (*bulk_load)(uint32_t to, const void* from, uint32_t bytes, uint32_t barrier,
                    uint32_t blocks);
  void (*tensor_load)(uint32_t to, const void* map, int x, int y, uint32_t barrier,
                      uint32_t blocks);
  void (*check_tensor_map)(const void* map);
  void (*fence_proxy_async)();
  void (*wgmma_fence)(const Instruction&);
  void (*wgmma)(const Instruction&, const Wgmma&);
  void (*wgmma_commit)(const Instruction&);
  void (*wgmma_wait)(const Instruction&, uint32_t pending);
};

static const Driver* driver;

extern "C" __attribute__((visibility("default"))) EMULATOR_UNCHECKED void emulator_connect_hopper(
    const Driver* table) {
  driver = table;
}

// A kernel's own read of the table would count as out of bounds.
#define EMULATOR_FORWARD(name)                           \
  template <class... Arguments>                          \
  EMULATOR_UNCHECKED auto name(Arguments... arguments) { \
    return driver->name(arguments...);                   \
  }

EMULATOR_FORWARD(shared_address)
EMULATOR_FORWARD(ticks)
EMULATOR_FORWARD(cluster_place)
EMULATOR_FORWARD(cluster_arrive)
EMULATOR_FORWARD(cluster_wait)
EMULATOR_FORWARD(named_barrier)
EMULATOR_FORWARD(set_registers)
EMULATOR_FORWARD(mbarrier_init)
EMULATOR_FORWARD(mbarrier_init_fence)
EMULATOR_FORWARD(mbarrier_arrive)
EMULATOR_FORWARD(mbarrier_try_wait)
EMULATOR_FORWARD(bulk_load)
EMULATOR_FORWARD(tensor_load)
EMULATOR_FORWARD(check_tensor_map)
EMULATOR_FORWARD(fence_proxy_async)
EMULATOR_FORWARD(wgmma_fence)
EMULATOR_FORWARD(wgmma_commit)
EMULATOR_FORWARD(wgmma_wait)
#undef EMULATOR_FORWARD

// Takes the fields of `Wgmma`.
template <class... Fields>
EMULATOR_UNCHECKED void wgmma(Site site, Fields... fields) {
  driver->wgmma({"wgmma.mma_async", site.file, site.line, true}, Wgmma{fields...});
}

inline uint32_t own_rank() { return cluster_place().rank; }

}  // namespace hopper
}  // namespace emulator

// It advances so slowly that a deadlock is reported before a kernel's own time limit passes.
inline long long clock64() { return emulator::hopper::ticks(); }
