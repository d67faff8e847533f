// One small kernel for each form of each PTX wrapper. A card must give the model's words exactly.
//
// Launch   one warp, with 64 KiB of dynamic shared memory. `in` holds kWords random words, and
//          `out` as many zeros. The worker finds the kernels by the lines that start with PROBE.
// Numerics every sum is exact, so that the order and rounding of a card's additions cannot matter.

#include <cstdint>

#include "ptx/async_copy.cuh"
#include "ptx/held_index.cuh"
#include "ptx/ldmatrix.cuh"
#include "ptx/mma.cuh"
#include "ptx/mma_sparse.cuh"
#include "ptx/mma_sparse_8bit.cuh"
#include "ptx/permute.cuh"
#include "ptx/predicated.cuh"
#include "ptx/prefetch.cuh"
#include "ptx/scheduling.cuh"
#include "ptx/shared_memory.cuh"
#include "ptx/widen_e4m3.cuh"

using namespace sparse;

constexpr unsigned kLanes = 32;
constexpr unsigned kWords = 1024;
constexpr unsigned kSharedWords = 64 * 1024 / 4;

// Hands a lane its own words of `in`, and puts its results side by side in `out`.
struct Lane {
  static constexpr unsigned kShare = kWords / kLanes;
  const uint32_t* in;
  uint32_t* out;
  unsigned taken, given;

  __device__ uint32_t take() { return in[kShare * threadIdx.x + taken++]; }
  __device__ float take_integer() { return static_cast<float>(take() % 15) - 7.0f; }
  __device__ void give(uint32_t word) { out[kShare * threadIdx.x + given++] = word; }
  // Cards and hosts make different NaNs.
  __device__ void give(float value) { give(value != value ? ~0u : __float_as_uint(value)); }
};

__device__ void fill_shared(Lane& lane, uint32_t* shared) {
  for (unsigned word = threadIdx.x; word < kWords; word += kLanes) shared[word] = lane.in[word];
  __syncthreads();
}

__device__ void run_shared(Lane lane) {
  uint32_t* shared = ptx::dynamic_shared<uint32_t>();
  shared[kSharedWords - 1 - threadIdx.x] = lane.take();
  shared[threadIdx.x] = lane.take();
  __syncthreads();
  lane.give(shared[kSharedWords - kLanes + threadIdx.x]);
  lane.give(shared[threadIdx.x ^ 1]);
}

__device__ void run_permute(Lane lane) {
  const uint32_t low = lane.take(), high = lane.take();
  lane.give(ptx::permute(low, high, lane.take() & ~0x8888u));
}

// Two groups: a whole copy, then one of every shorter length, whose rest must become zero.
template <int kBytes>
__device__ void run_copy(Lane lane) {
  constexpr unsigned kCount = kBytes / 4;
  uint32_t* shared = ptx::dynamic_shared<uint32_t>();
  fill_shared(lane, shared);
  uint32_t *whole = shared + kCount * threadIdx.x, *part = whole + kCount * kLanes;
  const uint32_t* source = lane.in + kWords / 2 + kCount * (threadIdx.x ^ 5);
  ptx::cp_async<kBytes>(whole, source);
  ptx::cp_async_commit();
  ptx::cp_async<kBytes>(part, source, threadIdx.x % (kBytes + 1));
  ptx::cp_async_commit();
  ptx::cp_async_wait<1>();
  for (unsigned word = 0; word < kCount; ++word) lane.give(whole[word]);
  ptx::cp_async_wait<0>();
  for (unsigned word = 0; word < kCount; ++word) lane.give(part[word]);
}

template <unsigned kCount, bool kTransposed>
__device__ void run_ldmatrix(Lane lane) {
  uint32_t* shared = ptx::dynamic_shared<uint32_t>();
  fill_shared(lane, shared);
  uint32_t registers[kCount];
  ptx::ldmatrix<kTransposed>(registers, shared + 4 * (lane.take() % (kWords / 4)));
  for (uint32_t word : registers) lane.give(word);
}

template <typename T>
__device__ uint32_t pair(float low, float high) {
  const T halves[2] = {narrow<T>(low), narrow<T>(high)};
  uint32_t word;
  memcpy(&word, halves, sizeof word);
  return word;
}

// The sums start at odd halves, so none ends as a zero of either sign.
template <typename T, unsigned kA, unsigned kB>
struct Fragments {
  float sums[4];
  uint32_t a[kA], b[kB];

  __device__ explicit Fragments(Lane& lane) {
    for (float& sum : sums) sum = lane.take_integer() + 0.5f;
    for (uint32_t& word : a) word = take_pair(lane);
    for (uint32_t& word : b) word = take_pair(lane);
  }
  static __device__ uint32_t take_pair(Lane& lane) {
    const float low = lane.take_integer();
    return pair<T>(low, lane.take_integer());
  }
  __device__ void give(Lane& lane) const {
    for (float sum : sums) lane.give(sum);
  }
};

template <typename T>
__device__ void run_k8(Lane lane) {
  Fragments<T, 2, 1> tile(lane);
  ptx::mma_m16n8k8<T>(tile.sums, tile.a, tile.b);
  tile.give(lane);
}

template <typename T>
__device__ void run_k16(Lane lane) {
  Fragments<T, 4, 2> tile(lane);
  ptx::mma_m16n8k16<T>(tile.sums, tile.a, tile.b);
  tile.give(lane);
}

__device__ uint32_t take_metadata(Lane& lane) {
  constexpr uint32_t kDefinedNibbles = 0xED9C84;
  uint32_t metadata = 0;
  for (unsigned nibble = 0; nibble < 8; ++nibble) {
    metadata |= (kDefinedNibbles >> 4 * (lane.take() % 6) & 0xf) << 4 * nibble;
  }
  return metadata;
}

template <typename T, unsigned kSelector>
__device__ void run_sparse(Lane lane) {
  Fragments<T, 4, 4> tile(lane);
  ptx::mma_sparse_m16n8k32<T>(tile.sums, tile.a, tile.b, take_metadata(lane), kSelector);
  tile.give(lane);
}

__device__ void run_sparse_i8(Lane lane) {
  int32_t sums[4];
  uint32_t a[4], b[4];
  for (int32_t& sum : sums) sum = lane.take();
  for (uint32_t& word : a) word = lane.take();
  for (uint32_t& word : b) word = lane.take();
  ptx::mma_sparse_m16n8k64(sums, a, b, take_metadata(lane));
  for (uint32_t sum : sums) lane.give(sum);
}

// Every byte, in adjacent and in distant pairs. The scale differs between cards, so it is undone.
__device__ void run_widen_e4m3(Lane lane) {
  for (unsigned first = 8 * threadIdx.x; first < 8 * threadIdx.x + 8; first += 4) {
    const uint32_t bytes = first * 0x01010101 + 0x03020100;
    const uint32_t pairs[] = {ptx::widen_e4m3_pair<0, 1>(bytes), ptx::widen_e4m3_pair<2, 3>(bytes),
                              ptx::widen_e4m3_pair<1, 3>(bytes)};
    f16 halves[6];
    memcpy(halves, pairs, sizeof halves);
    for (const f16 half : halves) lane.give(widen(half) / ptx::kWidenedScale);
  }
}

// Every group keeps positions 0 and 1. The odd lanes hold the rows of B at 2 and 3.
template <typename T>
__device__ void run_dropped_nan(Lane lane) {
  Fragments<T, 4, 4> tile(lane);
  for (uint32_t& word : tile.b) word = threadIdx.x % 2 ? 0x7fff7fff : word;
  ptx::mma_sparse_m16n8k32<T>(tile.sums, tile.a, tile.b, 0x44444444, 0);
  tile.give(lane);
}

template <typename T>
__device__ void run_predicate(Lane lane) {
  T sums[4], b[4];
  for (T& sum : sums) sum = lane.take_integer() + 0.5f;
  for (T& factor : b) factor = lane.take_integer();
  const T a = lane.take_integer();
  ptx::add_products_if<T>(lane.take() & 0x100, sums, a, b);
  ptx::add_products_if<T>(0, sums, __uint_as_float(0x7fc00000), b);
  for (const T sum : sums) lane.give(static_cast<float>(sum));
}

__device__ void run_prefetch(Lane lane) {
  ptx::prefetch_to_l2(lane.in + Lane::kShare * threadIdx.x);
  lane.give(lane.take());
}

__device__ void run_held_pointer(Lane lane) {
  lane.give(held_in_registers(lane.in + 3)[threadIdx.x]);
}

__device__ void run_held_index(Lane lane) { lane.give(lane.in[held_index(threadIdx.x)]); }

#define PROBE(name, ...)                                                     \
  extern "C" __global__ void probe_##name(const uint32_t* in, uint32_t* out) { \
    __VA_ARGS__(Lane{in, out, 0, 0});                                        \
  }

PROBE(dynamic_shared, run_shared)
PROBE(cp_async_4, run_copy<4>)
PROBE(cp_async_8, run_copy<8>)
PROBE(cp_async_16, run_copy<16>)
PROBE(ldmatrix_x1, run_ldmatrix<1, false>)
PROBE(ldmatrix_x2, run_ldmatrix<2, false>)
PROBE(ldmatrix_x4, run_ldmatrix<4, false>)
PROBE(ldmatrix_x1_transposed, run_ldmatrix<1, true>)
PROBE(ldmatrix_x2_transposed, run_ldmatrix<2, true>)
PROBE(ldmatrix_x4_transposed, run_ldmatrix<4, true>)
PROBE(mma_m16n8k8_f16, run_k8<f16>)
PROBE(mma_m16n8k8_bf16, run_k8<bf16>)
PROBE(mma_m16n8k16_f16, run_k16<f16>)
PROBE(mma_m16n8k16_bf16, run_k16<bf16>)
PROBE(mma_sparse_f16_selector_0, run_sparse<f16, 0>)
PROBE(mma_sparse_f16_selector_1, run_sparse<f16, 1>)
PROBE(mma_sparse_bf16_selector_0, run_sparse<bf16, 0>)
PROBE(mma_sparse_bf16_selector_1, run_sparse<bf16, 1>)
PROBE(mma_sparse_f16_dropped_nan, run_dropped_nan<f16>)
PROBE(mma_sparse_bf16_dropped_nan, run_dropped_nan<bf16>)
PROBE(mma_sparse_i8, run_sparse_i8)
PROBE(widen_e4m3_pair, run_widen_e4m3)
PROBE(add_products_if_f32, run_predicate<f32>)
PROBE(add_products_if_f64, run_predicate<f64>)
PROBE(prefetch_to_l2, run_prefetch)
PROBE(held_in_registers, run_held_pointer)
PROBE(held_index, run_held_index)
PROBE(permute, run_permute)
