// Products with `wgmma`, and their packing. Each product is named
// wgmma_<two_four or bsr>_<tile of Y>[_registers or _turns][_cluster]_<element type>.
//
// architecture: sm_90a
//
// sass wgmma_two_four_*f16: HGMMA\.SP\.64x\d+x32\.F32
// sass wgmma_two_four_*_registers_*: HGMMA\.SP\S* R\d+, R\d+, gdesc && LDSM\.16\.M88\.4
// sass wgmma_two_four_*_i8: IGMMA\.SP\.64x\d+x64\.S8\.S8
// sass wgmma_two_four_*_e4m3: QGMMA\.SP\.64x\d+x64\.F32\.E4M3\.E4M3
// sass wgmma_two_four_*: ATOMG?\.E\.ADD && MEMBAR
// sass wgmma_*_turns_*: BAR\.ARV
// sass wgmma_bsr_*: HGMMA\.64x\d+x16\.F32
// sass wgmma_*x*: UTMALDG\.2D && UBLKCP && USETMAXREG && STSM\.16\.MT88\.4 && STG\.E\.128
// sass wgmma_*_cluster_*: UTMALDG\.2D\.MULTICAST
// sass wgmma_pack_metadata_*: STG
// sass wgmma_pack_values_*: LDG\.E\.128 && STG\.E\.128
// sass wgmma_pack_blocks_*: LDG\.E\.128 && STG\.E\.128
//
// The old Y or the multiplier is prefetched, and read 16 bytes a thread:
// sass wgmma_*x*: CCTL\.E\.PF2 && LDGSTS\.E\.BYPASS\.128 && LDSM\.16\.MT88\.4
//
// A descriptor's high word is made in a uniform register. If ptxas doubts that a warp keeps together
// from tile to tile, it makes each descriptor in every lane, and copies it before each product:
// sass wgmma_*x*: UMOV UR\d+, 0x40000040
//
// dynamic-shared wgmma_*x*: 232448

#include "wgmma/pack.cuh"
#include "wgmma/product.cuh"

using namespace sparse;
using namespace sparse::wgmma;

static_assert(kSharedBytes == 232448, "the host and the line above give this size");
static_assert(sizeof(Args<i8>) == 384 && offsetof(Args<i8>, y_is_aligned) == 351,
              "the host asserts the same");

#define PRODUCT(name, T, method, rows, cols, blocks, ...)                  \
  extern "C" __global__ void __VA_ARGS__ __launch_bounds__(kThreads, 1)    \
      wgmma_##name##_##T(const __grid_constant__ Args<T> args) {           \
    run<Form<T, Method::method, rows, cols, blocks>>(args);                \
  }
#define ALONE(name, T, method, rows, cols) PRODUCT(name, T, method, rows, cols, 1, )
#define PAIRED(name, T, method, rows, cols) \
  PRODUCT(name##_cluster, T, method, rows, cols, 2, __cluster_dims__(2, 1, 1))

#define SIXTEEN_BIT(T)                                                   \
  ALONE(two_four_64x128_turns, T, kTwoFourInTurns, 64, 128)              \
  ALONE(two_four_128x64, T, kTwoFour, 128, 64)                           \
  PAIRED(two_four_128x128_turns, T, kTwoFourInTurns, 128, 128)           \
  ALONE(two_four_128x128, T, kTwoFour, 128, 128)                         \
  PAIRED(two_four_128x256, T, kTwoFour, 128, 256)                        \
  PAIRED(two_four_128x256_registers, T, kTwoFourFromRegisters, 128, 256) \
  PAIRED(two_four_256x128, T, kTwoFour, 256, 128)                        \
  PAIRED(two_four_256x192, T, kTwoFour, 256, 192)                        \
  ALONE(bsr_64x256, T, kBlocks, 64, 256)                                 \
  ALONE(bsr_128x128, T, kBlocks, 128, 128)                               \
  ALONE(bsr_128x256, T, kBlocks, 128, 256)

SIXTEEN_BIT(f16)
SIXTEEN_BIT(bf16)
ALONE(two_four_128x128, i8, kTwoFour, 128, 128)
PAIRED(two_four_128x256, i8, kTwoFour, 128, 256)
PAIRED(two_four_256x128, i8, kTwoFour, 256, 128)
ALONE(two_four_128x128, e4m3, kTwoFour, 128, 128)
PAIRED(two_four_128x128, e4m3, kTwoFour, 128, 128)
PAIRED(two_four_128x192, e4m3, kTwoFour, 128, 192)

// f16 serves both 16-bit types, and i8 both 8-bit ones.
#define PACKER(what, T)                                                  \
  extern "C" __global__ void __launch_bounds__(pack::kThreads, 8)        \
      wgmma_pack_##what##_##T(const __grid_constant__ pack::Args args) { \
    pack::what<T>(args);                                                 \
  }

PACKER(values, f16)
PACKER(values, i8)
PACKER(metadata, f16)
PACKER(metadata, i8)
PACKER(blocks, f16)
