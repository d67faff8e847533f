//! Sparse matrix products on NVIDIA GPUs, with a kernel of your choice.
//!
//! To have the kernel chosen for you, use `sparse-dispatch`.
//!
//! ```
//! # #[cfg(feature = "cuda")] {
//! use sparse_format::{Coo, Product};
//! use sparse_kernels::{Cuda, CudaMatrix, kernels};
//!
//! let a = Coo::from_triplets((2, 2), [(0, 0, 1.0), (0, 1, 2.0), (1, 1, 3.0)])?.to_csr()?;
//! let kernel = kernels().find(|kernel| kernel.name() == "csr-merge").unwrap();
//!
//! let cuda = Cuda::new(0)?;
//! let a = CudaMatrix::new(&cuda, &a.into(), &[kernel])?;
//! let x = cuda.upload(&[10.0, 1.0])?;
//! let mut y = cuda.zeros(2)?;
//! let mut scratch = a.scratch(1)?;
//! a.multiply(kernel, Product::new(&x, &mut y), &mut scratch)?;
//! assert_eq!(cuda.download(&y)?, [12.0, 3.0]);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The `cuda` feature
//!
//! Running kernels takes the `cuda` feature, which is off by default. It needs nvcc to build. The
//! program then starts on any machine, and `Cuda::new` needs an NVIDIA driver and a GPU of compute
//! capability 8.0 or later. Without the feature the crate has only [`kernels()`] and [`DeviceInfo`],
//! which are enough to select a kernel.
//!
//! # Kernels
//!
//! | Name | Work | Suits |
//! |---|---|---|
//! | `csr-thread` | a thread per row | rows of up to about 4 entries |
//! | `csr-lanes-2`, `-4`, `-8`, `-16` | that many threads per row | even rows of about 4 entries a thread |
//! | `csr-warp` | 32 threads per row | many even rows of about 100 entries or more |
//! | `csr-merge` | equal shares of entries and rows | skewed rows, empty rows, or a few long ones |
//! | `sell-32` | a thread per row of sliced ELL | many even rows, and enough products to repay converting |
//! | `ell-thread` | a thread per row of ELL | rows of one length |
//! | `hyb-segmented` | ELL, then segmented sums of the overflow | the same, with a few long rows |
//! | `csr5-32x8` | a warp per 256 entries | skewed rows, and many products |
//! | `csr-wide` | equal shares of entries, against 16-byte pieces of X's rows | any rows, from about 3 columns |
//! | `csr-wide-staged` | 64 rows share X in shared memory | pruned networks against a wide X |
//! | `2:4-narrow` | streams the weights once, in equal shares | 2:4 against up to 16 columns |
//! | `2:4-mma-*` | tiles on sparse tensor cores | 8- and 16-bit 2:4 against a wide X |
//! | `2:4-native-*` | as those two, without widening `e4m3` | the RTX 40 and 50 series |
//! | `2:4-wgmma-*` | a pipeline of warpgroups, on Hopper only | 8- and 16-bit 2:4 against a wide X |
//! | `2:4-fma` | tiles on CUDA cores | `f32` and `f64` 2:4 against a wide X |
//! | `bsr-narrow-*` | streams the blocks once | blocks of 4 to 64 against a narrow X |
//! | `bsr-grouped-*` | block rows that share tiles of X | blocks of 4 to 64 against a wide X |
//! | `bsr-wgmma-*` | as `2:4-wgmma-*` | 16-bit blocks of 64 or 128 against a wide X |
//! | `bsr-spmv-*` | a block per thread | blocks of 2, 3, 4 or 6 against a few columns |
//! | `bsr-general` | CUDA cores | any block size, and `f64` |
//! | `bitmap-narrow` | spreads values out for dense tensor cores | 16-bit layers with 30% to 90% zeros, against up to 16 columns |
//! | `csr-complex`, `sell-complex` | lanes per row, or a thread per row of sliced ELL | a complex X, with the `complex` feature |
//! | `dense-*` | the block kernels, on filled blocks of 64 | a nearly full matrix |
//!
//! `sell-32` reads the fewest bytes. It stores no index per entry where 32 rows share their
//! diagonals, as in a stencil, and a 16-bit one where their columns lie close together.
//! Kernel names and device layouts may change between releases.
//!
//! [`Kernel::supports`] says which formats and element types a kernel takes, and
//! [`Kernel::supports_mixed`] which it multiplies by a wider X. Each takes operands of
//! any width. `csr-thread` to `csr-merge` read the matrix again for each column, and the other
//! kernels for vectors for every four. Only the `wgmma` kernels limit X's strides and alignment,
//! unless their names end in `-copy`: see [`Kernel::takes`]. They also
//! [might hang a card](Kernel::may_hang).
//! `2:4-mma-256x128` needs 138 KiB of shared memory, which some cards lack.
//!
//! # Results
//!
//! - Every element of Y is written. With `beta == 0`, Y is not read.
//! - 16-bit types are summed in `f32` and rounded once.
//! - A kernel gives the same bits on every run. Different kernels sum in different orders.
//! - Padding never meets X. The zeros that fill blocks, 2:4 groups or a dense layout do, unless the
//!   matrix is masked: see `CudaMatrix::masked_by`.
//!
//! # Streams
//!
//! Products are asynchronous. All safe work on one GPU goes to one stream, whichever handle or
//! thread asks for it, so it runs in order. Uploads and downloads wait for that stream, and
//! dropping device memory waits for the whole GPU. CUDA forbids that wait while a graph is being
//! captured, so a drop then spoils the capture, and its memory is freed only with the next drop.
//!
//! `Cuda::with_cust` takes cust's streams and device slices safely. For those of any other library,
//! view your pointers with `DenseRef::from_raw_parts` in `Cuda::space`, and call
//! `CudaMatrix::multiply_on` or `Cuda::with_stream`.

#[doc(hidden)]
pub mod cost;
#[cfg(feature = "cuda")]
mod driver;
#[cfg(feature = "cuda")]
mod executor;
mod info;
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
mod kernels;
#[cfg(feature = "cuda")]
mod matrix;

pub use info::DeviceInfo;
pub use kernels::kernels;
pub use sparse_format::Kernel;
#[cfg(feature = "cuda")]
pub use {
    cust,
    driver::{Cuda, CudaError, CustScope, Device, DeviceBuffer},
    executor::Scratch,
    kernels::DeviceTwoFour,
    matrix::{CudaMatrix, CudaSampler},
};
#[cfg(feature = "cuda")]
#[doc(hidden)]
pub use {
    driver::sys,
    kernels::{DeviceProduct, DeviceSolver, DeviceValueMap},
};
