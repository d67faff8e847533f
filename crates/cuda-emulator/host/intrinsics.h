// CUDA's single-thread functions: loads with cache hints, atomics and arithmetic.
#pragma once

#include <cmath>

#include "model.h"

// For a function that makes its own checks.
#define EMULATOR_UNCHECKED __attribute__((noinline, no_sanitize("thread", "alignment")))

namespace emulator {

// Keeps an argument out of template deduction, so that it converts as for an overload.
template <class T>
using Converted = std::common_type_t<T>;

// g++ plants no check in a call to the C library.
inline void* checked_memcpy(void* to, const void* from, size_t size) {
  check_load(from, size, 1, Space::kAny);
  check_store(to, size, 1, Space::kAny);
  return __builtin_memcpy(to, from, size);
}

inline void* checked_memset(void* to, int byte, size_t size) {
  check_store(to, size, 1, Space::kAny);
  return __builtin_memset(to, byte, size);
}

// A thread runs until it yields, so a plain read and write is atomic.
template <class T, class Update>
T atomic(T* address, Update update) {
  static_assert(std::is_integral_v<T>, "floating-point atomics make results depend on timing");
  order_accesses();
  const T old = *address;
  const T updated = update(old);
  if (updated != old) *address = updated;
  order_accesses();
  if (updated == old) poll();
  return old;
}

template <class To, class From>
To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace emulator

#define EMULATOR_LOAD(name)                                                        \
  template <class T>                                                               \
  EMULATOR_UNCHECKED T name(const T* address) {                                    \
    emulator::check_load(address, sizeof(T), sizeof(T), emulator::Space::kGlobal); \
    return *address;                                                               \
  }

EMULATOR_LOAD(__ldg)
EMULATOR_LOAD(__ldcs)

#define EMULATOR_ATOMIC(name, updated)                                     \
  template <class T>                                                       \
  T name(T* address, emulator::Converted<T> value) {                       \
    return emulator::atomic(address, [=](T old) -> T { return updated; }); \
  }

EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicOr, old | value)

// Blocks run one at a time, so there is nothing for it to order.
inline void __threadfence() {}

[[noreturn]] inline void __trap() { emulator::fault("the kernel trapped"); }

inline void __builtin_assume(bool holds) {
  if (!holds) emulator::fault("an assumption given to __builtin_assume is false");
}

template <class A, class B, class T = std::common_type_t<A, B>>
T min(A a, B b) {
  if constexpr (std::is_floating_point_v<T>)
    return std::fmin(T(a), T(b));
  else
    return T(a) < T(b) ? T(a) : T(b);
}

template <class A, class B, class T = std::common_type_t<A, B>>
T max(A a, B b) {
  if constexpr (std::is_floating_point_v<T>)
    return std::fmax(T(a), T(b));
  else
    return T(a) < T(b) ? T(b) : T(a);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xff) * (b >> shift & 0xff);
  return sum;
}

inline unsigned __brev(unsigned bits) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (bits >> bit & 1) << (31 - bit);
  return reversed;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned picked = 0;
  for (int byte = 0; byte < 4; ++byte) {
    picked |= (bytes >> 8 * (selectors >> 4 * byte & 7) & 0xff) << 8 * byte;
  }
  return picked;
}

// A card's is within 2 ulp. It multiplies by the reciprocal, which it flushes to zero.
inline float __fdividef(float x, float y) { return std::fabs(y) > 0x1p126f ? x * (0 / y) : x / y; }

inline unsigned __float_as_uint(float value) { return emulator::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return emulator::bit_cast<float>(bits); }
