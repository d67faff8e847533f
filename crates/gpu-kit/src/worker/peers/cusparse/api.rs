//! The part of `cusparse.h` that the kit uses.

use std::ffi::{c_int, c_void};

use anyhow::Result;

use crate::peers::library::functions;

pub type Pointer = *mut c_void;

pub const AS_IS: c_int = 0;
pub const BASE_ZERO: c_int = 0;
pub const INDEX_32I: c_int = 2;
pub const ORDER_COL: c_int = 1;
pub const ORDER_ROW: c_int = 2;
pub const SPMV_CSR_ALG1: c_int = 2;
pub const SPMV_CSR_ALG2: c_int = 3;
pub const SPMV_SELL_ALG1: c_int = 5;
pub const SPMV_BSR_ALG1: c_int = 6;
pub const SPMM_CSR_ALG1: c_int = 4;
pub const SPMM_CSR_ALG2: c_int = 6;
pub const SPMM_CSR_ALG3: c_int = 12;
pub const SPMM_BLOCKED_ELL_ALG1: c_int = 13;
pub const SPMM_BSR_ALG1: c_int = 14;

functions! {
    Api:
    cusparseCreate(handle: *mut Pointer);
    cusparseGetVersion(handle: Pointer, version: *mut c_int);
    cusparseSetStream(handle: Pointer, stream: Pointer);
    cusparseCreateCsr(out: *mut Pointer, rows: i64, cols: i64, nnz: i64, offsets: Pointer,
        columns: Pointer, values: Pointer, offset_type: c_int, column_type: c_int, base: c_int,
        value_type: c_int);
    cusparseCreateSlicedEll(out: *mut Pointer, rows: i64, cols: i64, nnz: i64, stored: i64,
        slice_height: i64, offsets: Pointer, columns: Pointer, values: Pointer, offset_type: c_int,
        column_type: c_int, base: c_int, value_type: c_int);
    cusparseCreateBsr(out: *mut Pointer, block_rows: i64, block_cols: i64, blocks: i64,
        block_height: i64, block_width: i64, offsets: Pointer, columns: Pointer, values: Pointer,
        offset_type: c_int, column_type: c_int, base: c_int, value_type: c_int, order: c_int);
    cusparseCreateBlockedEll(out: *mut Pointer, rows: i64, cols: i64, block: i64, row_length: i64,
        columns: Pointer, values: Pointer, column_type: c_int, base: c_int, value_type: c_int);
    cusparseCreateDnVec(out: *mut Pointer, len: i64, values: Pointer, value_type: c_int);
    cusparseCreateDnMat(out: *mut Pointer, rows: i64, cols: i64, pitch: i64, values: Pointer,
        value_type: c_int, order: c_int);
    cusparseSpMV_bufferSize(handle: Pointer, op: c_int, alpha: *const c_void, a: Pointer,
        x: Pointer, beta: *const c_void, y: Pointer, compute: c_int, algorithm: c_int,
        bytes: *mut usize);
    cusparseSpMV_preprocess(handle: Pointer, op: c_int, alpha: *const c_void, a: Pointer,
        x: Pointer, beta: *const c_void, y: Pointer, compute: c_int, algorithm: c_int,
        buffer: Pointer);
    cusparseSpMV(handle: Pointer, op: c_int, alpha: *const c_void, a: Pointer, x: Pointer,
        beta: *const c_void, y: Pointer, compute: c_int, algorithm: c_int, buffer: Pointer);
    cusparseSpMM_bufferSize(handle: Pointer, op_a: c_int, op_x: c_int, alpha: *const c_void,
        a: Pointer, x: Pointer, beta: *const c_void, y: Pointer, compute: c_int, algorithm: c_int,
        bytes: *mut usize);
    cusparseSpMM_preprocess(handle: Pointer, op_a: c_int, op_x: c_int, alpha: *const c_void,
        a: Pointer, x: Pointer, beta: *const c_void, y: Pointer, compute: c_int, algorithm: c_int,
        buffer: Pointer);
    cusparseSpMM(handle: Pointer, op_a: c_int, op_x: c_int, alpha: *const c_void, a: Pointer,
        x: Pointer, beta: *const c_void, y: Pointer, compute: c_int, algorithm: c_int,
        buffer: Pointer);
}
