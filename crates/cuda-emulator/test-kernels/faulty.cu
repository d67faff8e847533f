// Kernels for the emulator's own tests. Each takes one buffer of words and one number. Most are
// sound for some numbers and faulty for others.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "ptx/async_copy.cuh"
#include "ptx/shared_memory.cuh"

using namespace sparse;

struct Args {
  int* data;
  long long n;
};

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name(Args args)

constexpr unsigned kAll = 0xffffffff;

__device__ __forceinline__ int thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Addresses

KERNEL(store_at) { args.data[thread_in_grid() + args.n] = thread_in_grid(); }

KERNEL(load_at) {
  const int* __restrict__ source = args.data;
  args.data[0] = source[args.n];
}

KERNEL(ldg_pair_at) { args.data[0] = __ldg(reinterpret_cast<const int2*>(args.data + args.n)).x; }

KERNEL(vector_at) {
  const int4 words = *reinterpret_cast<const int4*>(args.data + args.n);
  args.data[0] = words.x + words.y + words.z + words.w;
}

template <int Words>
__device__ void use_two_arrays(Args args) {
  __shared__ int first[Words];
  __shared__ alignas(16) int second[Words];
  first[threadIdx.x + args.n] = 1;
  second[threadIdx.x] = 2;
  __syncthreads();
  args.data[threadIdx.x] = first[Words - 1 - threadIdx.x] + second[Words - 1 - threadIdx.x];
}

KERNEL(static_shared_at) { use_two_arrays<32>(args); }

KERNEL(dynamic_shared_at) {
  int* words = ptx::dynamic_shared<int>();
  words[args.n] = 7;
  __syncthreads();
  args.data[0] = words[args.n];
}

KERNEL(divide) { args.data[0] /= args.n; }

// Poison

KERNEL(unwritten_shared) {
  __shared__ int word;
  args.data[blockIdx.x] = word;
  __syncthreads();
  word = 0;
}

KERNEL(count_nans) {
  const void* bytes = args.data + 2;
  args.data[0] = isnan(*static_cast<const double*>(bytes)) +
                 isnan(*static_cast<const float*>(bytes)) +
                 isnan(__half2float(*static_cast<const __half*>(bytes))) +
                 isnan(__bfloat162float(*static_cast<const __nv_bfloat16*>(bytes)));
}

// Barriers

KERNEL(exit_before_barrier) {
  if (threadIdx.x == args.n) return;
  __syncthreads();
}

KERNEL(barrier_in_branches) {
  if (threadIdx.x < args.n) {
    __syncthreads();
  } else {
    __syncthreads();
  }
}

KERNEL(exit_before_shuffle) {
  if (threadIdx.x == args.n) return;
  args.data[threadIdx.x] = __shfl_down_sync(kAll, 1, 1);
}

KERNEL(shuffle_with_mask) { args.data[threadIdx.x] = __shfl_sync(unsigned(args.n), 1, 0); }

KERNEL(shuffle_against_barrier) {
  if (threadIdx.x < args.n) args.data[threadIdx.x] = __shfl_sync(kAll, 1, 0);
  __syncthreads();
}

// The first warp waits for a flag, which thread `n` raises.
KERNEL(spin_on_flag) {
  if (threadIdx.x == args.n) atomicExch(args.data, 1);
  if (threadIdx.x < 32) {
    while (*const_cast<volatile int*>(args.data) == 0) continue;
  }
}

// Order

enum Barrier { kNone, kWarp, kBlock };

// Each thread reads what a neighbour wrote: across warps if `n` is 32, within one if it is 1.
template <Barrier Kind>
__device__ void read_neighbour(Args args, int* words) {
  words[threadIdx.x] = threadIdx.x;
  if (Kind == kWarp) __syncwarp();
  if (Kind == kBlock) __syncthreads();
  if (threadIdx.x & args.n) args.data[threadIdx.x] = words[threadIdx.x - args.n];
}

KERNEL(with_barrier) { read_neighbour<kBlock>(args, args.data + 64); }
KERNEL(without_barrier) { read_neighbour<kNone>(args, args.data + 64); }
KERNEL(shared_with_barrier) { read_neighbour<kBlock>(args, ptx::dynamic_shared<int>()); }
KERNEL(shared_with_syncwarp) { read_neighbour<kWarp>(args, ptx::dynamic_shared<int>()); }
KERNEL(shared_without_barrier) { read_neighbour<kNone>(args, ptx::dynamic_shared<int>()); }

// Neighbouring bytes and atomics are no races.
KERNEL(shared_bytes_and_atomics) {
  __shared__ unsigned char bytes[64];
  __shared__ int sum;
  sum = 0;
  bytes[threadIdx.x] = 1;
  const int mine = bytes[threadIdx.x ^ args.n];
  __syncthreads();
  atomicAdd(&sum, mine);
  __syncthreads();
  args.data[0] = sum;
}

KERNEL(record_order) { args.data[1 + atomicAdd(args.data, 1)] = thread_in_grid(); }

// Warp-wide values

KERNEL(warp_functions) {
  const int lane = threadIdx.x;
  int* out = args.data + lane;
  out[0 * 32] = __shfl_sync(kAll, lane, 11, 8);
  out[1 * 32] = __shfl_up_sync(kAll, lane, 3, 8);
  out[2 * 32] = __shfl_down_sync(kAll, double(lane), 3, 16);
  out[3 * 32] = __shfl_xor_sync(kAll, lane, 9, 8);
  const unsigned half = lane < 16 ? 0x0000ffff : 0xffff0000;
  out[4 * 32] = __shfl_down_sync(half, lane, 1);
  out[5 * 32] = __ballot_sync(half, lane % 4 == 0);
  out[6 * 32] = __any_sync(half, lane == 3) + 2 * __all_sync(half, lane != 3);
  out[7 * 32] = __reduce_add_sync(half, lane);
  out[8 * 32] = __match_any_sync(kAll, lane / 8);
  out[9 * 32] = __syncthreads_count(lane < 5);
}

#ifdef SPARSE_EMULATOR
// A model in the manner of a tensor-core instruction, which mixes the registers of a whole team.
void reverse(int* const* registers, emulator::Team team) {
  for (unsigned i = 0; i < team.size / 2; ++i)
    std::swap(*registers[i], *registers[team.size - 1 - i]);
}
#endif

KERNEL(reverse_in_warpgroups) {
  int value = threadIdx.x;
  if (threadIdx.x == args.n) return;
#ifdef SPARSE_EMULATOR
  emulator::meet<reverse>({"reverse", __FILE__, __LINE__, true}, emulator::kWarpgroup, value);
#endif
  args.data[threadIdx.x] = value;
}

KERNEL(bit_functions) {
  const unsigned bits = args.n;
  int* out = args.data;
  *out++ = __popc(bits);
  *out++ = __ffs(bits);
  *out++ = __clz(bits);
  *out++ = __brev(bits);
  *out++ = __byte_perm(bits, 0x55667788, 0x0714);
  *out++ = __umulhi(bits, 1u << 28);
}

KERNEL(coordinates) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  atomicAdd(args.data + block * blockDim.x * blockDim.y * blockDim.z + thread, 1);
}

// Asynchronous copies

// Copies words 0 to 2 in three groups, the last left uncommitted, and shows what has landed.
template <int Pending>
__device__ void copy_in_groups(Args args) {
  __shared__ int words[3];
  for (int i = 0; i < 3; ++i) {
    words[i] = 0;
    ptx::cp_async<4>(words + i, args.data + i);
    if (i < 2) ptx::cp_async_commit();
  }
  ptx::cp_async_wait<Pending>();
  for (int i = 0; i < 3; ++i) args.data[i] = words[i];
}

KERNEL(copy_and_wait_2) { copy_in_groups<2>(args); }
KERNEL(copy_and_wait_1) { copy_in_groups<1>(args); }
KERNEL(copy_and_wait_0) { copy_in_groups<0>(args); }

// Copies 8 of 16 bytes, starting at word `n`.
KERNEL(copy_with_zero_fill) {
  __shared__ int4 words;
  ptx::cp_async<16>(&words, args.data + args.n, 8);
  ptx::cp_async_commit();
  ptx::cp_async_wait<0>();
  *reinterpret_cast<int4*>(args.data) = words;
}

KERNEL(copy_into_global) { ptx::cp_async<4>(args.data, args.data + 1); }

#if __CUDA_ARCH__ >= 900
KERNEL(only_on_sm_90) { args.data[0] = 90; }
#else
KERNEL(only_on_sm_80) { args.data[0] = 80; }
#endif

// Tensor cores

#include "fragments.cuh"
#include "sparse_i8.cuh"
