// What a model, the host body of a PTX wrapper, can ask of the emulator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace emulator {

// src/grid/interface.rs mirrors the types down to `Work`.

enum class Space : uint32_t { kAny, kGlobal, kShared };

// An instruction that several threads execute together, and where the kernel calls it.
struct Instruction {
  const char* name;
  const char* file;
  uint32_t line;
  // PTX's `.aligned`: every thread must come from the same line.
  bool aligned;
};

// The `size` consecutive threads round the caller, or the whole block if `size` is 0.
struct Team {
  uint32_t size;
  // Which lanes of each warp take part.
  uint32_t mask;
};

// Kinds of asynchronous work. Each thread commits and waits for each kind separately.
enum class Queue : uint32_t { kCpAsync };

struct Work {
  void (*run)(const void* state);
  alignas(8) unsigned char state[56];
};

constexpr uint32_t kAllLanes = 0xffffffff;
constexpr Team kWarp{32, kAllLanes};
constexpr Team kWarpgroup{128, kAllLanes};
constexpr Team kBlock{0, kAllLanes};

// Ends the launch, naming the kernel, block and thread.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fault(const char* format, ...);

// Faults unless the bytes lie within one allocation of `space` and are aligned.
void check_load(const void* address, size_t size, size_t alignment, Space space);
void check_store(const void* address, size_t size, size_t alignment, Space space);

// Writes the pattern of fresh memory: NaN as any float, and far out of range as an index.
void poison(void* address, size_t size);

// The block's dynamic shared memory, aligned to 1024 bytes.
__attribute__((const)) void* dynamic_shared();

// Called on each unsuccessful turn of a waiting loop. Lets other threads run, and faults once
// the block has stopped storing anything.
void poll();

// Called round an access through which threads may synchronise, such as an atomic. No earlier
// access to shared memory then counts as racing with a later one.
void order_accesses();

using Apply = void (*)(void* const* operands, Team team);
void meet_untyped(Instruction instruction, Team team, void* operand, Apply apply);
void enqueue(Queue queue, const Work& work);

// Waits for the whole team, then runs `Function(operands, team)` once. `operands[i]` is what
// thread i of the team passed. Check addresses before this, so that a fault names its thread.
template <auto Function, class Operand>
void meet(Instruction instruction, Team team, Operand& operand) {
  meet_untyped(instruction, team, &operand, [](void* const* operands, Team team) {
    Function(reinterpret_cast<Operand* const*>(operands), team);
  });
}

// Runs `lambda` only when this thread has committed it and then waits for it.
template <class Lambda>
void defer(Queue queue, Lambda lambda) {
  static_assert(std::is_trivially_copyable_v<Lambda> && alignof(Lambda) <= alignof(Work));
  static_assert(sizeof(Lambda) <= sizeof(Work::state));
  Work work{[](const void* state) { (*static_cast<const Lambda*>(state))(); }, {}};
  __builtin_memcpy(work.state, &lambda, sizeof(Lambda));
  enqueue(queue, work);
}

// Closes a group of deferred work, even an empty one.
void commit(Queue queue);

// Runs all committed groups but the newest `pending`.
void wait(Queue queue, uint32_t pending);

}  // namespace emulator
