// A small warp-specialised 2:4 product, in which `n` plants one mistake. It is part of
// faulty_hopper.cu.
//
// Each of two blocks has 64 rows of A, and loads half of B for both. There are three tiles of Y.
// The middle one has no steps, and each of the others three.
#pragma once

// src/tests/hopper/ring.rs mirrors these two.
enum Mistake {
  kNone,
  kZeroMetadata,
  kEqualAdvance,
  kMapsSwizzleNumber,
  kUnshiftedAdvance,
  kUnalignedTile,
  kFreeBeforeWait,
  kNeverAccumulate,
  kStaleSums,
  kNoLastCommit,
  kParityPerTile,
  kLaneExits,
  kReadBeforeWait,
  kOneMetadataRegister,
  kNoFence,
  kFenceBeforeMetadata,
  kTooFewBytes,
  kTooManyBytes,
  kConsumerParity,
  kProducerParity,
  kNoInitFence,
  kNoClusterBarrier,
  kIgnorePeersReads,
  kExitBeforePeer,
  kMulticastPastCluster,
};

struct Problem {
  TensorMap a, b;
  uint32_t metadata[6][128];
  float y[3][128][32];
};

struct Stage {
  char a[64 * 64], b[32 * 128];
  uint32_t metadata[256];
};

constexpr unsigned kStages = 2, kSteps = 3, kUses = 2 * kSteps;
constexpr unsigned kStageBytes = sizeof(Stage::a) + sizeof(Stage::b) + 128 * 4;

struct Ring {
  Problem& problem;
  Mistake mistake;
  Stage* stages;
  Mbarrier *full, *empty;

  void produce() const {
    const unsigned rank = cluster_rank();
    for (unsigned use = 0; use < kUses; ++use) {
      const unsigned slot = use % kStages;
      mbarrier_wait(&empty[slot], use / kStages % 2 ^ (mistake != kProducerParity));
      const int error = mistake == kTooFewBytes ? -512 : mistake == kTooManyBytes ? 16 : 0;
      mbarrier_arrive_expect_tx(&full[slot], kStageBytes + error);
      Stage& stage = stages[slot];
      tma_load_2d(stage.a, &problem.a, 32 * use, 64 * rank, &full[slot]);
      tma_load_2d_multicast(stage.b + 2048 * rank, &problem.b, 64 * use, 16 * rank, &full[slot],
                            mistake == kMulticastPastCluster ? 7 : 3);
      bulk_load(stage.metadata, problem.metadata[use], 512, &full[slot]);
    }
    for (unsigned slot = 0; slot < kStages && mistake != kExitBeforePeer; ++slot) {
      mbarrier_wait(&empty[slot], (kUses / kStages - 1) % 2);
    }
  }

  void release(unsigned use) const {
    const unsigned rank = threadIdx.x;
    if (rank < 2 && (mistake != kIgnorePeersReads || rank == cluster_rank())) {
      mbarrier_arrive_cluster(&empty[use % kStages], rank);
    }
  }

  void multiply(float (&sums)[16], const Stage& stage, uint32_t& metadata, bool adds) const {
    if (mistake == kFenceBeforeMetadata) wgmma_fence();
    metadata = mistake == kZeroMetadata ? 0 : stage.metadata[threadIdx.x];
    if (mistake != kNoFence && mistake != kFenceBeforeMetadata) wgmma_fence();
    const Descriptor a =
        make_descriptor(stage.a + (mistake == kUnalignedTile ? 128 : 0), 16, 512, Swizzle::k64);
    const Swizzle swizzle = mistake == kMapsSwizzleNumber ? Swizzle{3} : Swizzle::k128;
    const Descriptor b = make_descriptor(stage.b, 16, 1024, swizzle);
    Descriptor next_b = b.advanced(mistake == kEqualAdvance ? 32 : 64);
    if (mistake == kUnshiftedAdvance) next_b.bits = b.bits + 64;
    wgmma_sparse<f16>(sums, a, b, metadata, adds && mistake != kNeverAccumulate);
    wgmma_sparse<f16, Major::kK, 1>(sums, a.advanced(32), next_b, metadata, true);
  }

  void store(const float (&sums)[16], unsigned tile) const {
    const unsigned row = 64 * cluster_rank() + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    for (unsigned r = 0; r < 16; ++r) {
      problem.y[tile][row + r / 2 % 2 * 8][r / 4 * 8 + threadIdx.x % 4 * 2 + r % 2] = sums[r];
    }
  }

  void consume() const {
    float sums[16];
    uint32_t metadata[2] = {};
    for (unsigned tile = 0, use = 0; tile < 3; store(sums, tile++)) {
      if (tile == 1) {
        for (float& sum : sums) sum = mistake == kStaleSums ? sum : 0;
        continue;
      }
      for (unsigned step = 0; step < kSteps; ++step, ++use) {
        const unsigned lap = (mistake == kParityPerTile ? step : use) / kStages;
        mbarrier_wait(&full[use % kStages], lap % 2 ^ (mistake == kConsumerParity));
        if (mistake == kLaneExits && threadIdx.x == 77) return;
        const unsigned set = mistake == kOneMetadataRegister ? 0 : use % 2;
        multiply(sums, stages[use % kStages], metadata[set], step > 0);
        if (mistake == kNoLastCommit && step + 1 == kSteps) continue;
        wgmma_commit();
        if (step > 0 && mistake == kFreeBeforeWait) release(use - 1);
        wgmma_wait<1>();
        if (step > 0 && mistake != kFreeBeforeWait) release(use - 1);
      }
      if (mistake != kReadBeforeWait) wgmma_wait<0>();
      release(use - 1);
    }
  }
};

void run_ring(Args args) {
  __shared__ Mbarrier full[kStages], empty[kStages];
  const auto mistake = static_cast<Mistake>(args.n);
  const Ring ring{*reinterpret_cast<Problem*>(args.data), mistake, dynamic_shared<Stage>(), full,
                  empty};
  if (threadIdx.x == 0) {
    for (unsigned slot = 0; slot < kStages; ++slot) {
      mbarrier_init(&full[slot], 1);
      mbarrier_init(&empty[slot], mistake == kIgnorePeersReads ? 1 : 2);
    }
    if (mistake != kNoInitFence) mbarrier_init_fence();
  }
  __syncthreads();
  if (mistake != kNoClusterBarrier) cluster_arrive_relaxed(), cluster_wait();
  if (threadIdx.x < 128) {
    ring.consume();
  } else if (elect_one()) {
    ring.produce();
  }
}
