//! cuSPARSE's generic products. Descriptors are a few host bytes each, and are never destroyed.

mod api;

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;

use anyhow::{Result, bail};
use sparse_dispatch::{Csr, Cuda, DeviceBuffer, Element, Format, Matrix, MatrixLayout, Sell};

use self::api::*;
use super::library::{self, data_type};
use crate::driver::address;
use crate::operands::{Operands, Timed};
use crate::race::{Contender, Started, replayed, rotated};

const SLICE_HEIGHT: usize = 32;

/// A format, with its block size, and an algorithm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Path {
    CsrFirst,
    CsrSecond,
    /// Only for SpMM.
    CsrThird,
    SlicedEll,
    Bsr(usize),
    BsrByColumns(usize),
    /// Only for a matrix whose block rows are equally long.
    BlockedEll(usize),
}

impl Path {
    pub fn name(self) -> &'static str {
        match self {
            Self::CsrFirst => "cuSPARSE CSR 1",
            Self::CsrSecond => "cuSPARSE CSR 2",
            Self::CsrThird => "cuSPARSE CSR 3",
            Self::SlicedEll => "cuSPARSE sliced ELL",
            Self::Bsr(_) => "cuSPARSE BSR",
            Self::BsrByColumns(_) => "cuSPARSE BSR by columns",
            Self::BlockedEll(_) => "cuSPARSE Blocked-ELL",
        }
    }

    fn algorithm(self, is_vector: bool) -> c_int {
        match self {
            Self::CsrFirst if is_vector => SPMV_CSR_ALG1,
            Self::CsrSecond if is_vector => SPMV_CSR_ALG2,
            Self::CsrFirst => SPMM_CSR_ALG1,
            Self::CsrSecond => SPMM_CSR_ALG2,
            Self::CsrThird => SPMM_CSR_ALG3,
            Self::SlicedEll => SPMV_SELL_ALG1,
            Self::Bsr(_) | Self::BsrByColumns(_) if is_vector => SPMV_BSR_ALG1,
            Self::Bsr(_) | Self::BsrByColumns(_) => SPMM_BSR_ALG1,
            Self::BlockedEll(_) => SPMM_BLOCKED_ELL_ALG1,
        }
    }
}

pub struct Cusparse {
    api: Api,
    cuda: Cuda,
    handle: Pointer,
}

struct Arrays<T> {
    offsets: DeviceBuffer<u32>,
    columns: DeviceBuffer<u32>,
    values: DeviceBuffer<T>,
}

pub struct Sparse<'a, T> {
    cusparse: &'a Cusparse,
    path: Path,
    nnz: usize,
    copies: Vec<Arrays<T>>,
}

impl Cusparse {
    pub fn load(cuda: &Cuda, folders: &[PathBuf]) -> Result<(Self, String)> {
        let api = Api::find(library::open(folders, &["libcusparse.so.12"])?)?;
        let (mut handle, mut version) = (null_mut(), 0);
        // SAFETY: the stream lasts as long as the handle is used.
        unsafe {
            api.cusparseCreate(&mut handle)?;
            api.cusparseGetVersion(handle, &mut version)?;
            api.cusparseSetStream(handle, cuda.raw_stream())?;
        }
        Ok((Self { api, cuda: cuda.clone(), handle }, version.to_string()))
    }

    /// `csr` is `matrix` in that format.
    pub fn upload<T: Element>(
        &self,
        path: Path,
        matrix: &Matrix<T>,
        csr: &Csr<T>,
        copies: usize,
    ) -> Result<Sparse<'_, T>> {
        let upload = |offsets: &[u32], columns: &[u32], values: &[T]| {
            let cuda = &self.cuda;
            let copy = |_| {
                Ok(Arrays {
                    offsets: cuda.upload_plain(offsets)?,
                    columns: cuda.upload_plain(columns)?,
                    values: cuda.upload(values)?,
                })
            };
            let copies = (0..copies).map(copy).collect::<Result<_>>()?;
            Ok(Sparse { cusparse: self, path, nnz: csr.nnz(), copies })
        };
        match path {
            Path::CsrFirst | Path::CsrSecond | Path::CsrThird => {
                upload(csr.pattern().offsets(), csr.pattern().columns(), csr.values())
            }
            Path::SlicedEll => {
                // Our padding is cuSPARSE's -1, and a window of 1 keeps the rows in order.
                let sell = Sell::from_csr(csr, SLICE_HEIGHT, 1)?;
                upload(sell.slice_offsets(), sell.columns(), sell.values())
            }
            Path::Bsr(block) | Path::BsrByColumns(block) | Path::BlockedEll(block) => {
                let Matrix::Bsr(bsr) = matrix.convert(Format::Bsr(block))? else {
                    bail!("the conversion gave no BSR")
                };
                let upload =
                    |values| upload(bsr.pattern().offsets(), bsr.pattern().columns(), values);
                match path {
                    // Its values lie row after row, as those of CSR do.
                    Path::BlockedEll(_) => upload(csr.values()),
                    Path::BsrByColumns(_) => upload(&transpose_blocks(bsr.values(), block)),
                    _ => upload(bsr.values()),
                }
            }
        }
    }
}

fn transpose_blocks<T: Copy>(values: &[T], block: usize) -> Vec<T> {
    let order: Vec<_> =
        (0..block * block).map(|index| index % block * block + index / block).collect();
    values.chunks(order.len()).flat_map(|values| order.iter().map(|&index| values[index])).collect()
}

impl<T: Timed> Sparse<'_, T> {
    fn describe(&self, arrays: &Arrays<T>, operands: &Operands<T>) -> Result<Pointer> {
        let (api, kind, mut a) = (&self.cusparse.api, data_type(T::DTYPE), null_mut());
        let (offsets, columns, values) =
            (address(&arrays.offsets), address(&arrays.columns), address(&arrays.values));
        let [rows, cols, nnz, indices] =
            [operands.shape.rows(), operands.shape.cols(), self.nnz, arrays.columns.len()]
                .map(|count| count as i64);
        let (index, base) = (INDEX_32I, BASE_ZERO);
        // SAFETY: `upload` laid the arrays out for this path, and the counts are theirs.
        unsafe {
            match self.path {
                Path::CsrFirst | Path::CsrSecond | Path::CsrThird => api.cusparseCreateCsr(
                    &mut a, rows, cols, nnz, offsets, columns, values, index, index, base, kind,
                ),
                Path::SlicedEll => api.cusparseCreateSlicedEll(
                    &mut a,
                    rows,
                    cols,
                    nnz,
                    indices,
                    SLICE_HEIGHT as i64,
                    offsets,
                    columns,
                    values,
                    index,
                    index,
                    base,
                    kind,
                ),
                Path::Bsr(block) | Path::BsrByColumns(block) => {
                    let order = if self.path == Path::Bsr(block) { ORDER_ROW } else { ORDER_COL };
                    let (size, rows, cols) =
                        (block as i64, rows / block as i64, cols / block as i64);
                    api.cusparseCreateBsr(
                        &mut a, rows, cols, indices, size, size, offsets, columns, values, index,
                        index, base, kind, order,
                    )
                }
                Path::BlockedEll(block) => api.cusparseCreateBlockedEll(
                    &mut a,
                    rows,
                    cols,
                    block as i64,
                    nnz / rows,
                    columns,
                    values,
                    index,
                    base,
                    kind,
                ),
            }?;
        }
        Ok(a)
    }

    fn describe_dense<E>(
        &self,
        buffer: &DeviceBuffer<E>,
        operands: &Operands<T>,
    ) -> Result<Pointer> {
        let (api, kind, mut out) = (&self.cusparse.api, data_type(T::DTYPE), null_mut());
        let (rows, width) = ((buffer.len() / operands.width) as i64, operands.width as i64);
        let (pitch, order) = if operands.layout == MatrixLayout::RowMajor {
            (width, ORDER_ROW)
        } else {
            (rows, ORDER_COL)
        };
        // SAFETY: the buffer holds exactly `rows` by `width` elements.
        unsafe {
            match width {
                1 => api.cusparseCreateDnVec(&mut out, rows, address(buffer), kind),
                _ => api.cusparseCreateDnMat(
                    &mut out,
                    rows,
                    width,
                    pitch,
                    address(buffer),
                    kind,
                    order,
                ),
            }?;
        }
        Ok(out)
    }
}

impl<T: Timed> Contender<T> for Sparse<'_, T> {
    fn start<'a>(&'a self, operands: &'a Operands<T>) -> Result<Option<Started<'a, T>>> {
        if self.path == Path::CsrThird && operands.width == 1 {
            return Ok(None);
        }
        let (Cusparse { api, cuda, .. }, handle) = (self.cusparse, self.cusparse.handle);
        let (x, y) = (
            self.describe_dense(&operands.x, operands)?,
            self.describe_dense(&operands.y, operands)?,
        );
        let (is_vector, compute) = (operands.width == 1, data_type(T::Accumulator::DTYPE));
        let algorithm = self.path.algorithm(is_vector);
        // Two words for each case, left for good so that the pointers can be kept.
        let scalars = Box::leak(Box::new([1.0, 0.0].map(T::Accumulator::from_f64)));
        let [one, zero]: [*const c_void; 2] =
            scalars.each_ref().map(|scalar| std::ptr::from_ref(scalar).cast());

        let prepare = |arrays| {
            let (a, mut bytes) = (self.describe(arrays, operands)?, 0);
            // SAFETY: the descriptors agree, and the buffer has the size that was asked for.
            unsafe {
                if is_vector {
                    api.cusparseSpMV_bufferSize(
                        handle, AS_IS, one, a, x, zero, y, compute, algorithm, &mut bytes,
                    )?;
                } else {
                    api.cusparseSpMM_bufferSize(
                        handle, AS_IS, AS_IS, one, a, x, zero, y, compute, algorithm, &mut bytes,
                    )?;
                }
                let buffer = cuda.zeros_plain::<u8>(bytes.max(1))?;
                // It has no effect on the other formats.
                let is_csr = matches!(self.path, Path::CsrFirst | Path::CsrSecond | Path::CsrThird);
                let space = address(&buffer);
                if is_csr && is_vector {
                    api.cusparseSpMV_preprocess(
                        handle, AS_IS, one, a, x, zero, y, compute, algorithm, space,
                    )?;
                } else if is_csr {
                    api.cusparseSpMM_preprocess(
                        handle, AS_IS, AS_IS, one, a, x, zero, y, compute, algorithm, space,
                    )?;
                }
                Ok((a, buffer))
            }
        };
        let copies = rotated(self.copies.len(), operands.width);
        let prepared = self.copies[..copies].iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let call = move |copy: usize| {
            let (a, buffer) = (prepared[copy].0, address(&prepared[copy].1));
            // SAFETY: these are the arguments that the buffer was prepared with.
            unsafe {
                if is_vector {
                    api.cusparseSpMV(handle, AS_IS, one, a, x, zero, y, compute, algorithm, buffer)
                } else {
                    api.cusparseSpMM(
                        handle, AS_IS, AS_IS, one, a, x, zero, y, compute, algorithm, buffer,
                    )
                }
            }
        };
        // SAFETY: `call` owns the buffers, and the matrices and operands are borrowed for `'a`.
        unsafe { replayed(cuda, operands, copies, call) }.map(Some)
    }
}
