// Y = epilogue(A X) with `wgmma`, for A in 2:4 or in blocks of 64 or 128.
//
// Suits    a wide X.
// Layout   A is in the pieces of pieces.cuh. X is whatever its tensor map describes.
// Assumes  the map's box is as `Args` says, with the 128-byte swizzle and zeros outside. It is
//          unread if X is empty. Y is not empty, and has fewer than 2^31 tiles.
// Numerics f32 sums, or exact i32 sums of i8, in the order of A's columns. The parts of a 2:4 tile
//          whose steps are shared out are added in that order too.
// Launch   whole clusters, at most a block per multiprocessor; kThreads threads of kLaunchRegisters
//          registers; kSharedBytes. No cluster waits for another. sm_90a.
#pragma once

#include "ptx/shared_memory.cuh"
#include "wgmma/consumer.cuh"
#include "wgmma/epilogue.cuh"
#include "wgmma/join.cuh"
#include "wgmma/producer.cuh"

namespace sparse::wgmma {

// With fewer at the launch, the consumers would wait for theirs for ever. The host checks.
constexpr unsigned kLaunchRegisters = 168, kProducerRegisters = 24, kConsumerRegisters = 240;
static_assert(kProducerRegisters + kConsumers * kConsumerRegisters <=
              (1 + kConsumers) * kLaunchRegisters);

// `incoming` is prefetched this long before it is read: time for every block's tile to come from
// memory, but too little for the operands to push it out of L2.
constexpr unsigned kPrefetchSteps = 16;

template <typename F>
__device__ __forceinline__ void consume(const Args<typename F::Element>& args,
                                        typename F::Shared& shared, unsigned index) {
  Consumer<F> consumer(shared, index);
  Tiles<F> tiles(args);
  Tile tile;
  bool has_tile = tiles.next(tile);
  for (bool is_first = index == 0; has_tile; is_first = false) {
    if (F::kTakesTurns && !is_first) {
      consumer.skip(tile.steps);
      if (!tiles.next(tile)) break;
      consumer.await_turn();
    }
    const Epilogue<F> epilogue(args, shared.outboxes[index], index,
                               {tile.first_row + consumer.first_band() * kBandRows,
                                tile.first_col + consumer.first_col()});
    const uint32_t steps = tile.steps, number = tile.index;
    const uint32_t early_step =
        args.incoming.first ? (steps - min(steps, kPrefetchSteps)) / 2 * 2 : steps;
    const auto early = [&] { epilogue.prefetch(); };
    const auto late = [&] {
      has_tile = tiles.next(tile);
      if (F::kTakesTurns && has_tile) consumer.pass_turn();
    };
    typename F::Sums sums;
    constexpr bool kTakesRows = sizeof(typename F::Element) == 2;
    if (kTakesRows && args.x_by_rows) {
      if constexpr (kTakesRows) {
        consumer.template multiply<ptx::Major::kMN>(sums, steps, early_step, early, late);
      }
    } else {
      consumer.template multiply<ptx::Major::kK>(sums, steps, early_step, early, late);
    }
    const bool is_cut = F::kIsTwoFour && steps < args.shares.steps;
    if (!is_cut || join<F>(args.shares, number, index, epilogue.outbox(), sums)) epilogue.store(sums);
  }
}

template <typename F>
__device__ __forceinline__ void run(const Args<typename F::Element>& args) {
  if (args.operands.is_gated_off()) return;
  auto& shared = *ptx::dynamic_shared<typename F::Shared>();
  if (threadIdx.x == kWarpSize && !args.x_is_empty) ptx::prefetch_tensor_map(&args.x);
  Ring<F>::open(shared);
  // The shuffle shows the compiler that all lanes of a warp take the same role.
  const unsigned warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  const unsigned warpgroup = warp / (kWarpgroupSize / kWarpSize);
  if (warpgroup == 0) {
    ptx::setmaxnreg_dec<kProducerRegisters>();
    if (warp == 0 && ptx::elect_one()) produce<F>(args, shared);
  } else {
    ptx::setmaxnreg_inc<kConsumerRegisters>();
    consume<F>(args, shared, warpgroup - 1);
  }
}

}  // namespace sparse::wgmma
