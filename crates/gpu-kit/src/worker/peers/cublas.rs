//! The dense product.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;

use anyhow::Result;
use sparse_dispatch::{Cuda, DeviceBuffer, Dtype, Element, MatrixLayout};

use super::library::{self, data_type, functions};
use crate::driver::address;
use crate::operands::{Operands, Timed};
use crate::race::{Contender, Started, replayed, rotated};

type Pointer = *mut c_void;

const AS_IS: c_int = 0;
const TRANSPOSED: c_int = 1;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const GEMM_DEFAULT: c_int = -1;
const GEMM_AUTOTUNE: c_int = 999;
/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;
/// Tuning wider products would take too much of the kit's time.
const WIDEST_TUNED: usize = 128;

functions! {
    Api:
    cublasCreate_v2(handle: *mut Pointer);
    cublasGetVersion_v2(handle: Pointer, version: *mut c_int);
    cublasSetStream_v2(handle: Pointer, stream: Pointer);
    cublasSetWorkspace_v2(handle: Pointer, workspace: Pointer, bytes: usize);
    cublasGemmEx(handle: Pointer, op_a: c_int, op_b: c_int, m: c_int, n: c_int, k: c_int,
        alpha: *const c_void, a: Pointer, a_type: c_int, lda: c_int, b: Pointer, b_type: c_int,
        ldb: c_int, beta: *const c_void, c: Pointer, c_type: c_int, ldc: c_int, compute: c_int,
        algorithm: c_int);
}

pub struct Cublas {
    api: Api,
    cuda: Cuda,
    handle: Pointer,
    _workspace: DeviceBuffer<u8>,
}

pub struct Dense<'a, T> {
    cublas: &'a Cublas,
    copies: Vec<DeviceBuffer<T>>,
    is_tuned: bool,
}

impl Cublas {
    pub fn load(cuda: &Cuda, folders: &[PathBuf]) -> Result<(Self, String)> {
        let api = Api::find(library::open(folders, &["libcublas.so.13", "libcublas.so.12"])?)?;
        let (workspace, mut handle, mut version) =
            (cuda.zeros_plain(WORKSPACE_BYTES)?, null_mut(), 0);
        // SAFETY: the stream and the workspace last as long as the handle is used. Setting the
        // stream resets the workspace, so it comes first.
        unsafe {
            api.cublasCreate_v2(&mut handle)?;
            api.cublasGetVersion_v2(handle, &mut version)?;
            api.cublasSetStream_v2(handle, cuda.raw_stream())?;
            api.cublasSetWorkspace_v2(handle, address(&workspace), WORKSPACE_BYTES)?;
        }
        Ok((Self { api, cuda: cuda.clone(), handle, _workspace: workspace }, version.to_string()))
    }

    /// `dense` is row-major.
    pub fn upload<T: Element>(
        &self,
        dense: &[T],
        copies: usize,
        is_tuned: bool,
    ) -> Result<Dense<'_, T>> {
        let copies = (0..copies).map(|_| self.cuda.upload(dense)).collect::<Result<_, _>>()?;
        Ok(Dense { cublas: self, copies, is_tuned })
    }
}

impl<T: Timed> Contender<T> for Dense<'_, T> {
    fn start<'a>(&'a self, operands: &'a Operands<T>) -> Result<Option<Started<'a, T>>> {
        if self.is_tuned && operands.width > WIDEST_TUNED {
            return Ok(None);
        }
        let Cublas { api, cuda, handle, .. } = self.cublas;
        let [rows, depth, width] = [operands.shape.rows(), operands.shape.cols(), operands.width]
            .map(|extent| extent as c_int);
        let (kind, x, y) = (data_type(T::DTYPE), address(&operands.x), address(&operands.y));
        let compute = if T::DTYPE == Dtype::F64 { COMPUTE_64F } else { COMPUTE_32F };
        let algorithm = if self.is_tuned { GEMM_AUTOTUNE } else { GEMM_DEFAULT };
        let scalars = [1.0, 0.0].map(T::Accumulator::from_f64);
        let call = move |copy: usize| {
            let a = address(&self.copies[copy]);
            // cuBLAS is column-major, so it sees a row-major matrix as its transpose.
            let (op, m, n, (left, left_pitch), right) = match operands.layout {
                MatrixLayout::ColMajor => (TRANSPOSED, rows, width, (a, depth), x),
                MatrixLayout::RowMajor => (AS_IS, width, rows, (x, width), a),
            };
            let [one, zero] = scalars.each_ref().map(|scalar| std::ptr::from_ref(scalar).cast());
            // SAFETY: extents and pitches are the buffers', and the scalars of the compute type.
            unsafe {
                api.cublasGemmEx(
                    *handle, op, AS_IS, m, n, depth, one, left, kind, left_pitch, right, kind,
                    depth, zero, y, kind, m, compute, algorithm,
                )
            }
        };
        // SAFETY: `call` borrows the matrices, the workspace and the operands.
        unsafe { replayed(cuda, operands, rotated(self.copies.len(), operands.width), call) }
            .map(Some)
    }
}
