// cp.async: copies from global to shared memory that bypass registers. sm_80 or later.
//
// A copy has landed once its own thread has committed it and waited for it. Other threads need a
// barrier after that wait. The model poisons the destination at issue, and copies at the wait.
#pragma once

namespace sparse::ptx {

// Reads `source_bytes` (0 to Bytes) and zeroes the rest of the destination. Both addresses are
// multiples of Bytes. `source` lies in an allocation even if nothing is read, since PTX does not
// say that it may be wild. Copies of 16 bytes bypass L1, which narrower ones cannot.
template <int Bytes>
__device__ __forceinline__ void cp_async(void* destination, const void* source,
                                         unsigned source_bytes = Bytes) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "cp.async has no other size");
#ifdef SPARSE_EMULATOR
  if (source_bytes > Bytes) emulator::fault("cp.async reads %u of %d bytes", source_bytes, Bytes);
  emulator::check_load(source, max(source_bytes, 1u), Bytes, emulator::Space::kGlobal);
  emulator::check_store(destination, Bytes, Bytes, emulator::Space::kShared);
  emulator::poison(destination, Bytes);
  emulator::defer(emulator::Queue::kCpAsync, [=] {
    memset(destination, 0, Bytes);
    memcpy(destination, source, source_bytes);
  });
#else
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(destination));
  const auto from = __cvta_generic_to_global(source);
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(to), "l"(from), "r"(source_bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :
                 : "r"(to), "l"(from), "n"(Bytes), "r"(source_bytes)
                 : "memory");
  }
#endif
}

// Closes this thread's group of copies. An empty group counts too.
__device__ __forceinline__ void cp_async_commit() {
#ifdef SPARSE_EMULATOR
  emulator::commit(emulator::Queue::kCpAsync);
#else
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's committed groups but the newest `Pending`.
template <int Pending>
__device__ __forceinline__ void cp_async_wait() {
#ifdef SPARSE_EMULATOR
  emulator::wait(emulator::Queue::kCpAsync, Pending);
#else
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
#endif
}

}  // namespace sparse::ptx
