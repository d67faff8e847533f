// As faulty.cu, for Hopper's instructions.
//
// architecture: sm_90a

#include "ptx/async_copy.cuh"
#include "ptx/bulk_copy.cuh"
#include "ptx/cluster.cuh"
#include "ptx/ldmatrix.cuh"
#include "ptx/shared_memory.cuh"
#include "ptx/stmatrix.cuh"
#include "ptx/warp_roles.cuh"
#include "ptx/wgmma.cuh"

using namespace sparse;
using namespace sparse::ptx;

struct Args {
  int* data;
  long long n;
};

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(384, 1) name(Args args)
#define PAIR_KERNEL(name) extern "C" __global__ void __cluster_dims__(2, 1, 1) name(Args args)

// ptxas would notice some of the mistakes and refuse them, so a card gets these kernels empty.
#ifdef SPARSE_EMULATOR
#include "hopper_products.cuh"
#include "hopper_ring.cuh"
#define EMULATED(...) __VA_ARGS__(args)
#else
#define EMULATED(...)
#endif

KERNEL(dense_f16) { EMULATED(run_product<f16, false>); }
KERNEL(dense_bf16) { EMULATED(run_product<bf16, false>); }
KERNEL(sparse_f16) { EMULATED(run_product<f16, true>); }
KERNEL(sparse_bf16) { EMULATED(run_product<bf16, true>); }
KERNEL(sparse_s8) { EMULATED(run_product<int8_t, true>); }
KERNEL(sparse_e4m3) { EMULATED(run_product<E4m3, true>); }
KERNEL(staged_by_threads) { EMULATED(run_staged_by_threads); }
PAIR_KERNEL(ring) { EMULATED(run_ring); }

// The buffer is a map, a corner, and from word 64 room for a box of `n` bytes.
KERNEL(load_box) {
  __shared__ Mbarrier full;
  int* box = dynamic_shared<int>();
  mbarrier_init(&full, 1);
  mbarrier_init_fence();
  mbarrier_arrive_expect_tx(&full, args.n);
  tma_load_2d(box, reinterpret_cast<TensorMap*>(args.data), args.data[32], args.data[33], &full);
  mbarrier_wait(&full, 0);
  for (int word = 0; word < args.n / 4; ++word) args.data[64 + word] = box[word];
}

// Copies 32 bytes to offset `n`, waits if the first word says so, and reads if the second does.
KERNEL(load_bytes) {
  char* shared = dynamic_shared<char>();
  Mbarrier* full = reinterpret_cast<Mbarrier*>(shared + 64);
  mbarrier_init(full, 1);
  mbarrier_init_fence();
  mbarrier_arrive_expect_tx(full, 32);
  bulk_load(shared + args.n, args.data, 32, full);
  if (args.data[0]) mbarrier_wait(full, 0);
  if (args.data[1]) args.data[0] = shared[args.n + 28];
}

// Half e of a lane's register r is 8 lane + 2r + e. Each lane returns the row that it addressed.
template <unsigned kCount, bool kTransposed>
__device__ void store_rows(Args args) {
  __shared__ uint4 rows[32];
  uint32_t registers[kCount];
  for (unsigned r = 0; r < kCount; ++r) {
    registers[r] = (8 * threadIdx.x + 2 * r) * 0x10001 + 0x10000;
  }
  stmatrix<kTransposed>(&rows[threadIdx.x * 7 % 32], registers);
  if (args.n == 0) __syncwarp();
  const unsigned lane = threadIdx.x ^ 1;
  reinterpret_cast<uint4*>(args.data)[lane] = rows[lane * 7 % 32];
}

KERNEL(stmatrix_x1) { store_rows<1, false>(args); }
KERNEL(stmatrix_x2) { store_rows<2, false>(args); }
KERNEL(stmatrix_x4) { store_rows<4, false>(args); }
KERNEL(stmatrix_x1_trans) { store_rows<1, true>(args); }
KERNEL(stmatrix_x2_trans) { store_rows<2, true>(args); }
KERNEL(stmatrix_x4_trans) { store_rows<4, true>(args); }

// Warp 0 hands a word to warp 1, which hands it to warp 2. With `n` of 1 the store comes after the
// arrival. With 2, warp 2 takes the word from a barrier that is not in the chain.
KERNEL(relay) {
  __shared__ Mbarrier first, unrelated;
  __shared__ int word;
  if (threadIdx.x == 0) mbarrier_init(&first, 1), mbarrier_init(&unrelated, 1);
  __syncthreads();
  if (threadIdx.x == 0) {
    if (args.n != 1) word = 7;
    mbarrier_arrive(&first);
    if (args.n == 1) word = 7;
  } else if (threadIdx.x / 32 == 1) {
    if (threadIdx.x == 32) mbarrier_arrive(&unrelated);
    __syncwarp();
    mbarrier_wait(&first, 0);
    if (args.n != 2) named_barrier_arrive(1, 64);
  } else if (threadIdx.x / 32 == 2) {
    args.n == 2 ? mbarrier_wait(&unrelated, 0) : named_barrier_sync(1, args.n == 3 ? 96 : 64);
    args.data[0] = word;
  }
}

KERNEL(named_barrier_of) { named_barrier_sync(1, args.n); }

// Every lane arrives, on a barrier that counts `n`.
KERNEL(arrivals) {
  __shared__ Mbarrier barrier;
  if (elect_one()) mbarrier_init(&barrier, args.n);
  __syncwarp();
  mbarrier_arrive(&barrier);
  __syncwarp();
  mbarrier_wait(&barrier, 0);
}

// Three warpgroups start with 168 registers a thread.
template <unsigned kProducer>
__device__ void share_registers() {
  threadIdx.x < 128 ? setmaxnreg_dec<kProducer>() : setmaxnreg_inc<232>();
}

KERNEL(registers_within_budget) { share_registers<40>(); }
KERNEL(registers_past_budget) { share_registers<48>(); }

// Each block keeps its own static and dynamic words while its peer runs.
PAIR_KERNEL(places) {
  __shared__ int word;
  int* dynamic = dynamic_shared<int>();
  word = cluster_rank() + 10 * cluster_size();
  *dynamic = 100 * cluster_id() + 1000 * cluster_count();
  cluster_sync();
  args.data[blockIdx.x] = word + *dynamic;
}
