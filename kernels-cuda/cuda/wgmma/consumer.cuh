// A warpgroup's main loop: it multiplies the stages of a tile as they fill, and gives them back.
#pragma once

#include "ptx/ldmatrix.cuh"
#include "ptx/warp_roles.cuh"
#include "ptx/wgmma.cuh"
#include "wgmma/ring.cuh"

namespace sparse::wgmma {

template <typename F>
class Consumer {
  using T = typename F::Element;
  using A = typename F::A;
  using Sums = typename F::Sums;

 public:
  __device__ __forceinline__ Consumer(typename F::Shared& shared, unsigned index)
      : shared_(shared), ring_(shared), index_(index) {}

  // Where its part starts in a tile.
  __device__ __forceinline__ unsigned first_band() const {
    return F::kIsSideBySide || F::kTakesTurns ? 0 : index_ * F::kOwnBands;
  }
  __device__ __forceinline__ unsigned first_col() const {
    return F::kIsSideBySide ? index_ * F::kOwnCols : 0;
  }

  // Leaves the next stages to the other consumer.
  __device__ __forceinline__ void skip(uint32_t steps) { ring_.skip(steps); }

  // A barrier tells only the parity of its phase. So a consumer must not look at its first stage
  // until the other has seen its own last one fill.
  __device__ __forceinline__ void await_turn() const {
    ptx::named_barrier_sync(kFirstTurnBarrier + index_, kConsumers * kWarpgroupSize);
  }
  __device__ __forceinline__ void pass_turn() const {
    ptx::named_barrier_arrive(kFirstTurnBarrier + (index_ ^ 1), kConsumers * kWarpgroupSize);
  }

  // Sums the next `steps` stages. `early` is called before the even step `early_step`, if there is
  // one. `late` is called once, if possible while the last step runs.
  template <ptx::Major kMajorX, typename Early, typename Late>
  __device__ __forceinline__ void multiply(Sums& sums, uint32_t steps, uint32_t early_step,
                                           Early early, Late late) {
    constexpr bool kPromotes = std::is_same_v<T, e4m3>;
    // Otherwise the first step overwrites them. The condition costs a select for each, once a tile,
    // but without it ptxas moves the 16-bit loops' descriptors out of the uniform registers.
    if (kPromotes || steps == 0) {
#pragma unroll
      for (auto& band : sums) {
#pragma unroll
        for (auto& sum : band) sum = 0;
      }
    }
    if constexpr (kPromotes) {
      Sums partial = {};
#pragma unroll 1
      for (uint32_t step = 0; step < steps; step += 2) {
        if (step == early_step) early();
        add_with_promotion(sums, partial, step + 1 < steps);
      }
      late();
    } else {
      // A step starts before the one before it has ended, so each has its own registers.
      Registers even, odd;
      unsigned running = 0;
      const auto overlap = [&](Registers& registers, bool follows_another) {
        const unsigned stage = start<kMajorX>(sums, registers, follows_another);
        ptx::wgmma_wait<1>();
        if (follows_another) ring_.give_back(running);
        running = stage;
      };
      ptx::hold_registers(sums);
#pragma unroll 1
      for (uint32_t step = 0; step < steps; step += 2) {
        if (step == early_step) early();
        overlap(even, step > 0);
        if (step + 1 == steps) break;
        overlap(odd, true);
      }
      late();
      ptx::wgmma_wait<0>();
      ptx::hold_registers(sums);
      if (steps > 0) ring_.give_back(running);
    }
  }

 private:
  // Those before it are the block's and the outboxes'.
  static constexpr unsigned kFirstTurnBarrier = 1 + kConsumers;
  static constexpr unsigned kInstructionBytes = 32;
  static constexpr unsigned kInstructions = A::kRowBytes / kInstructionBytes;

  // What a step's instructions read from registers, until its wait.
  struct Registers {
    typename A::Metadata metadata[F::kOwnBands];
    uint32_t a[F::kOwnBands][kInstructions][4];
  };

  // The tensor cores keep only 13 bits of an e4m3 sum's fraction, so they add no more than two
  // steps: 128 products. The other warpgroup has the cores while this one adds.
  __device__ __forceinline__ void add_with_promotion(Sums& sums, Sums& partial, bool takes_two) {
    static_assert(F::kOwnBands == 1);
    Registers even, odd;
    ptx::hold_registers(partial);
    unsigned running = start<ptx::Major::kK>(partial, even, false);
    if (takes_two) {
      const unsigned stage = start<ptx::Major::kK>(partial, odd, true);
      ptx::wgmma_wait<1>();
      ring_.give_back(running);
      running = stage;
    }
    ptx::wgmma_wait<0>();
    ptx::hold_registers(partial);
    ring_.give_back(running);
#pragma unroll
    for (unsigned item = 0; item < F::kOwnCols / 2; ++item) sums[0][item] += partial[0][item];
  }

  __device__ __forceinline__ void load(Registers& registers, const char* pieces) const {
    const unsigned thread = threadIdx.x % kWarpgroupSize, lane = thread % kWarpSize;
#pragma unroll
    for (unsigned band = 0; band < F::kOwnBands; ++band) {
      const char* piece = pieces + band * A::kBytes;
      registers.metadata[band] =
          reinterpret_cast<const typename A::Metadata*>(piece + A::kValueBytes)[thread];
      if constexpr (F::kHasAInRegisters) {
        const unsigned row = thread / kWarpSize * kWarpRows + lane % kWarpRows;
#pragma unroll
        for (unsigned k = 0; k < kInstructions; ++k) {
          const unsigned byte = row * A::kRowBytes + k * kInstructionBytes + lane / kWarpRows * 16;
          ptx::ldmatrix(registers.a[band][k], piece + ptx::swizzled(byte, A::kSwizzle));
        }
      }
    }
#pragma unroll
    for (auto& metadata : registers.metadata) ptx::hold_registers(metadata.items);
    if constexpr (F::kHasAInRegisters) ptx::hold_registers(registers.a);
  }

  // Starts the next stage's products as one group, and returns the stage.
  template <ptx::Major kMajorX>
  __device__ __forceinline__ unsigned start(Sums& sums, Registers& registers, bool accumulate) {
    const unsigned stage = ring_.take_full();
    const char* pieces = shared_.a[0] + first_band() * A::kBytes;
    if constexpr (F::kIsTwoFour) load(registers, pieces + stage * F::kABytes);
    const auto a =
        ptx::make_descriptor(pieces, 0, 8 * A::kRowBytes, A::kSwizzle).advanced(stage * F::kABytes);
    const auto x = ptx::make_descriptor(shared_.x[0] + first_col() * kStepBytes,
                                        kMajorX == ptx::Major::kK ? 0 : kSlabBytes, 8 * kStepBytes,
                                        ptx::Swizzle::k128)
                       .advanced(stage * F::kXBytes);
    ptx::wgmma_fence();
    issue<kMajorX, 0>(sums, registers, a, x, accumulate);
    ptx::wgmma_commit();
    return stage;
  }

  // The step's instructions from kK on. Each spans as many bytes of A, whether or not it is sparse.
  template <ptx::Major kMajorX, unsigned kK>
  static __device__ __forceinline__ void issue(Sums& sums, Registers& registers, ptx::Descriptor a,
                                               ptx::Descriptor x, bool accumulate) {
    constexpr unsigned kXRowBytes = kMajorX == ptx::Major::kK ? sizeof(T) : kStepBytes;
    constexpr unsigned kSelector = sizeof(T) == 2 ? kK : 0;
    const auto b = x.advanced(kK * (A::kDepth / kInstructions) * kXRowBytes);
#pragma unroll
    for (unsigned band = 0; band < F::kOwnBands; ++band) {
      const auto piece = a.advanced(band * A::kBytes + kK * kInstructionBytes);
      if constexpr (F::kIsTwoFour) {
        uint32_t& metadata = registers.metadata[band].items[kK - kSelector];
        if constexpr (F::kHasAInRegisters) {
          ptx::wgmma_sparse<T, kMajorX, kSelector>(sums[band], registers.a[band][kK], b, metadata,
                                                   accumulate);
        } else {
          ptx::wgmma_sparse<T, kMajorX, kSelector>(sums[band], piece, b, metadata, accumulate);
        }
      } else {
        ptx::wgmma<T, kMajorX>(sums[band], piece, b, accumulate);
      }
    }
    if constexpr (kK + 1 < kInstructions) issue<kMajorX, kK + 1>(sums, registers, a, x, true);
  }

  typename F::Shared& shared_;
  Ring<F> ring_;
  unsigned index_;
};

}  // namespace sparse::wgmma
