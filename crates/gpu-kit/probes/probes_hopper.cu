// As probes.cu, for Hopper's wrappers.
//
// Launch   four blocks of 384 threads, with 64 KiB of dynamic shared memory. The second cluster
//          runs the probe. The first is its watchdog, which traps if it takes too long, and so
//          ends the launch whatever the probe is stuck in.
//
// architecture: sm_90a

#include "common/eight_bit.cuh"
#include "ptx/bulk_copy.cuh"
#include "ptx/cluster.cuh"
#include "ptx/shared_memory.cuh"
#include "ptx/stmatrix.cuh"
#include "ptx/warp_roles.cuh"
#include "ptx/wgmma.cuh"

using namespace sparse;
using namespace sparse::ptx;

constexpr unsigned kThreads = 384;
constexpr unsigned kInWords = 1024;
// The threads of the first warpgroup of each block have this many words of `out`.
constexpr unsigned kShare = 8;

// The worker mirrors this.
struct Arguments {
  // By a tensor map's number for its swizzle. Each sees `in` as 30 rows of 60 16-bit elements,
  // 128 bytes apart, in boxes of 8 rows that are as wide as the swizzle.
  TensorMap maps[4];
  const uint32_t* in;
  uint32_t* out;
  // Starts at 0.
  unsigned* finished_threads;
  // In cycles. At 0 the watchdog does nothing, as suits the emulator's one cluster at a time.
  long long patience;
};

struct Thread {
  const Arguments& arguments;
  unsigned taken, given;

  __device__ uint32_t word(unsigned index) const {
    return arguments.in[index % kInWords] * (index / kInWords * 2 + 1) >> 4;
  }
  __device__ uint32_t take() { return word(kThreads * taken++ + threadIdx.x); }
  // Past its share, a thread folds further words into the earlier ones.
  __device__ void give(uint32_t word) {
    if (threadIdx.x >= 128) return;
    const unsigned giver = 128 * cluster_rank() + threadIdx.x;
    uint32_t& slot = arguments.out[giver * kShare + given++ % kShare];
    slot = slot * 31 + word;
  }
  __device__ void give(int32_t sum) { give(static_cast<uint32_t>(sum)); }
  // Cards and hosts make different NaNs, and may make different zeros.
  __device__ void give(float sum) { give(sum != sum ? ~0u : sum == 0 ? 0 : __float_as_uint(sum)); }
};

// A word of integers from -7 to 7.
template <typename T>
__device__ uint32_t small_integers(uint32_t random) {
  T values[4 / sizeof(T)];
  for (T& value : values) {
    value = narrow<T>(static_cast<float>(random % 15) - 7.0f);
    random /= 15;
  }
  uint32_t word;
  memcpy(&word, values, sizeof word);
  return word;
}

// Room for 256 rows, or 32 if MN-major. A wide enough row is entered halfway.
template <Major kMajor, Swizzle kSwizzle>
__device__ Descriptor describe(const uint32_t* tile) {
  constexpr uint32_t kWidth = swizzle_bytes(kSwizzle);
  if (kMajor == Major::kK) {
    return make_descriptor(tile, 16 * 256, 8 * kWidth, kSwizzle).advanced(kWidth == 128 ? 64 : 0);
  }
  return kSwizzle == Swizzle::kNone ? make_descriptor(tile, 128, 16 * 32, kSwizzle)
                                    : make_descriptor(tile, 32 * kWidth, 8 * kWidth, kSwizzle);
}

enum class Kind { kDense, kSelector0, kSelector1, kDroppedNan, kCutSums };

// Replaces the sums with a product whose A is a tile, then adds one whose A is in registers. With
// kDroppedNan every group keeps positions 0 and 1, and a K-major B is NaN at the others.
// With kCutSums, e4m3 of every size meets a small and often subnormal A, so most terms are cut.
template <typename T, Kind kKind, unsigned kN, Major kMajor, Swizzle kSwizzle>
__device__ __forceinline__ void run_wgmma(Thread thread) {
  constexpr unsigned kBWords = 8192, kAWords = 2048;
  uint32_t* shared = dynamic_shared<uint32_t>();
  const auto values = [](uint32_t random, bool is_a) {
    if (kKind == Kind::kCutSums) return random & (is_a ? 0x8f8f8f8f : 0xf7f7f7f7);
    return small_integers<T>(random);
  };
  for (unsigned word = threadIdx.x; word < kBWords + kAWords; word += kThreads) {
    const bool is_nan = kKind == Kind::kDroppedNan && word < kBWords && word % 2 == 1;
    shared[word] = is_nan ? 0x7fff7fff : values(thread.word(word), word >= kBWords);
  }
  fence_proxy_async();
  __syncthreads();
  if (threadIdx.x >= 128) return;

  Total<T> sums[kN / 2];
  uint32_t a[4], metadata = 0;
#pragma unroll
  for (unsigned r = 0; r < kN / 2; ++r) sums[r] = 1;
#pragma unroll
  for (unsigned r = 0; r < 4; ++r) a[r] = values(thread.take(), true);
  for (unsigned nibble = 0; nibble < 8; ++nibble) {
    const unsigned choice = kKind == Kind::kDroppedNan ? 0 : thread.take() % 6;
    metadata |= (0xED9C84 >> 4 * choice & 0xf) << 4 * nibble;
  }
  constexpr Major kMajorA = kKind == Kind::kDense ? kMajor : Major::kK;
  const Descriptor a_tile = describe<kMajorA, kSwizzle>(shared + kBWords);
  const Descriptor b = describe<kMajor, kSwizzle>(shared);
  hold_registers(sums), hold_registers(a), hold_registers(metadata);
  wgmma_fence();
  if constexpr (kKind == Kind::kDense) {
    wgmma<T, kMajor, kMajorA>(sums, a_tile, b, false);
    wgmma<T, kMajor>(sums, a, b, true);
  } else {
    wgmma_sparse<T, kMajor, kKind == Kind::kSelector1>(sums, a_tile, b, metadata, false);
    wgmma_sparse<T, kMajor, kKind == Kind::kSelector1>(sums, a, b, metadata, true);
  }
  wgmma_commit();
  wgmma_wait<0>();
  hold_registers(sums);
#pragma unroll
  for (unsigned r = 0; r < kN / 2; ++r) thread.give(sums[r]);
}

template <unsigned kCount, bool kTransposed>
__device__ void run_stmatrix(Thread thread) {
  if (threadIdx.x >= 32) return;
  uint32_t* shared = dynamic_shared<uint32_t>();
  uint32_t registers[kCount];
  for (uint32_t& word : registers) word = thread.take();
  stmatrix<kTransposed>(shared + 4 * (threadIdx.x ^ 5), registers);
  __syncwarp();
  for (unsigned r = 0; r < kCount; ++r) thread.give(shared[32 * r + threadIdx.x]);
}

// Returns a barrier that the whole cluster may use.
__device__ Mbarrier* set_up_barrier(unsigned arrivals) {
  __shared__ Mbarrier barrier;
  if (threadIdx.x == 0) {
    mbarrier_init(&barrier, arrivals);
    mbarrier_init_fence();
  }
  cluster_arrive_relaxed();
  cluster_wait();
  return &barrier;
}

// Each block gets two pieces. By multicast, each loads one for both. The boxes overhang the tensor.
template <bool kIsBox, bool kMulticast, unsigned kMap = 0>
__device__ void run_load(Thread thread) {
  constexpr unsigned kBytes = 128 << kMap;
  char* shared = dynamic_shared<char>();
  Mbarrier* full = set_up_barrier(1);
  const TensorMap* map = &thread.arguments.maps[kMap];
  if (threadIdx.x == 0) {
    prefetch_tensor_map(map);
    mbarrier_arrive_expect_tx(full, 2 * kBytes);
    for (unsigned piece = 0; piece < 2; ++piece) {
      char* to = shared + piece * kBytes;
      const uint32_t* from = thread.arguments.in + 100 * piece;
      const int x = piece ? 56 : kMap ? -8 : 0, y = piece ? 25 : -2;
      if (kMulticast && piece != cluster_rank()) continue;
      if (kIsBox && kMulticast) tma_load_2d_multicast(to, map, x, y, full, 3);
      if (kIsBox && !kMulticast) tma_load_2d(to, map, x, y, full);
      if (!kIsBox && kMulticast) bulk_load_multicast(to, from, kBytes, full, 3);
      if (!kIsBox && !kMulticast) bulk_load(to, from, kBytes, full);
    }
  }
  mbarrier_wait(full, 0);
  constexpr Swizzle kSwizzle = static_cast<Swizzle>((4 - kMap) % 4);
  for (unsigned offset = 4 * threadIdx.x; offset < 2 * kBytes; offset += 4 * 128) {
    thread.give(*reinterpret_cast<uint32_t*>(shared + swizzled(offset, kSwizzle)));
  }
  cluster_sync();
}

// One thread of each block takes a barrier through two phases, with help from its peer.
__device__ void run_phases(Thread thread) {
  Mbarrier* barrier = set_up_barrier(2);
  for (unsigned phase = 0; phase < 2; ++phase) {
    if (threadIdx.x == 0) {
      mbarrier_arrive(barrier);
      thread.give(2u * mbarrier_try_wait(barrier, 0) + mbarrier_try_wait(barrier, 1));
    }
    cluster_sync();
    if (threadIdx.x == 0) {
      mbarrier_arrive_cluster(barrier, cluster_rank() ^ 1);
      while (!mbarrier_try_wait(barrier, phase)) continue;
    }
  }
}

// The last warpgroup exits, which counts as arriving.
__device__ void run_places(Thread thread) {
  if (threadIdx.x >= 256) return;
  cluster_arrive();
  thread.give(cluster_rank()), thread.give(cluster_size());
  thread.give(cluster_id()), thread.give(cluster_count());
  thread.give(shared_address(dynamic_shared<char>() + 48) % 1024);
  // Which lane leads is the card's choice.
  thread.give(__popc(__ballot_sync(0xffffffff, elect_one())));
  cluster_wait();
}

// The last warpgroup gives up registers, and hands words to the first.
__device__ __forceinline__ void run_roles(Thread thread) {
  uint32_t* shared = dynamic_shared<uint32_t>();
  if (threadIdx.x >= 256) {
    setmaxnreg_dec<40>();
    shared[threadIdx.x - 256] = thread.take();
    named_barrier_arrive(3, kThreads);
  } else {
    setmaxnreg_inc<232>();
    named_barrier_sync(3, kThreads);
    thread.give(shared[threadIdx.x % 128 ^ 33]);
  }
}

__device__ void watch(const Arguments& arguments) {
  const volatile unsigned* finished = arguments.finished_threads;
  const long long start = clock64();
  while (threadIdx.x == 0 && arguments.patience > 0 && *finished < 2 * kThreads) {
    if (clock64() - start > arguments.patience) __trap();
  }
}

#define PROBE(name, ...)                                                                \
  extern "C" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(kThreads, 1)   \
      probe_##name(const __grid_constant__ Arguments arguments) {                       \
    if (blockIdx.x < 2) return watch(arguments);                                        \
    __VA_ARGS__(Thread{arguments, 0, 0});                                               \
    atomicAdd(arguments.finished_threads, 1u);                                          \
  }

PROBE(cluster_places, run_places)
PROBE(mbarrier_phases, run_phases)
PROBE(warp_roles, run_roles)
PROBE(bulk_load, run_load<false, false>)
PROBE(bulk_load_multicast, run_load<false, true>)
PROBE(tma_load_plain, run_load<true, false, 0>)
PROBE(tma_load_swizzle_32, run_load<true, false, 1>)
PROBE(tma_load_swizzle_64, run_load<true, false, 2>)
PROBE(tma_load_swizzle_128, run_load<true, false, 3>)
PROBE(tma_load_multicast, run_load<true, true, 3>)
PROBE(stmatrix_x1, run_stmatrix<1, false>)
PROBE(stmatrix_x2, run_stmatrix<2, false>)
PROBE(stmatrix_x4, run_stmatrix<4, false>)
PROBE(stmatrix_x1_transposed, run_stmatrix<1, true>)
PROBE(stmatrix_x2_transposed, run_stmatrix<2, true>)
PROBE(stmatrix_x4_transposed, run_stmatrix<4, true>)
PROBE(wgmma_f16_k_plain, run_wgmma<f16, Kind::kDense, 16, Major::kK, Swizzle::kNone>)
PROBE(wgmma_bf16_k_32, run_wgmma<bf16, Kind::kDense, 32, Major::kK, Swizzle::k32>)
PROBE(wgmma_f16_k_128, run_wgmma<f16, Kind::kDense, 128, Major::kK, Swizzle::k128>)
PROBE(wgmma_bf16_mn_plain, run_wgmma<bf16, Kind::kDense, 32, Major::kMN, Swizzle::kNone>)
PROBE(wgmma_f16_mn_32, run_wgmma<f16, Kind::kDense, 32, Major::kMN, Swizzle::k32>)
PROBE(wgmma_bf16_mn_128, run_wgmma<bf16, Kind::kDense, 96, Major::kMN, Swizzle::k128>)
PROBE(wgmma_sparse_f16_k_128, run_wgmma<f16, Kind::kSelector0, 64, Major::kK, Swizzle::k128>)
PROBE(wgmma_sparse_bf16_k_64, run_wgmma<bf16, Kind::kSelector1, 8, Major::kK, Swizzle::k64>)
PROBE(wgmma_sparse_bf16_mn_64, run_wgmma<bf16, Kind::kSelector0, 64, Major::kMN, Swizzle::k64>)
PROBE(wgmma_sparse_f16_mn_128, run_wgmma<f16, Kind::kSelector1, 256, Major::kMN, Swizzle::k128>)
PROBE(wgmma_sparse_dropped_nan, run_wgmma<f16, Kind::kDroppedNan, 8, Major::kK, Swizzle::k128>)
PROBE(wgmma_sparse_i8, run_wgmma<i8, Kind::kSelector0, 32, Major::kK, Swizzle::k128>)
PROBE(wgmma_sparse_e4m3, run_wgmma<e4m3, Kind::kSelector0, 192, Major::kK, Swizzle::k64>)
PROBE(wgmma_sparse_e4m3_cut_sums, run_wgmma<e4m3, Kind::kCutSums, 8, Major::kK, Swizzle::k128>)
