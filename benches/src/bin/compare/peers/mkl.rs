//! oneMKL's inspector-executor interface, loaded at run time. Signatures follow `mkl_spblas.h`.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sparse_dispatch::{Complex, Csr, CsrPattern, Real, Shape};

use super::{Gemm, Triangle, of_type};

type Handle = *mut c_void;

const INTEL_THREADING: c_int = 0;
const NON_TRANSPOSE: c_int = 10;
const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;
const BASE_ZERO: c_int = 0;
const GENERAL: Description = Description { kind: 20, fill: 42, diagonal: 50 };
const TRIANGULAR: c_int = 23;
const EXPECTED_CALLS: c_int = 1_000_000;

#[repr(C)]
#[derive(Clone, Copy)]
struct Description {
    kind: c_int,
    fill: c_int,
    diagonal: c_int,
}

type Indices = *const u32;
#[rustfmt::skip]
type CreateCsr<T> = unsafe extern "C" fn(*mut Handle, c_int, c_int, c_int, Indices, Indices, Indices, *const T) -> c_int;
#[rustfmt::skip]
type CreateBsr<T> = unsafe extern "C" fn(*mut Handle, c_int, c_int, c_int, c_int, c_int, Indices, Indices, Indices, *const T) -> c_int;
#[rustfmt::skip]
type Mm<T> = unsafe extern "C" fn(c_int, T, Handle, Description, c_int, *const T, c_int, c_int, T, *mut T, c_int) -> c_int;
type Mv<T> = unsafe extern "C" fn(c_int, T, Handle, Description, *const T, T, *mut T) -> c_int;
type Hint = unsafe extern "C" fn(Handle, c_int, Description, c_int) -> c_int;
#[rustfmt::skip]
type Ilu0 = unsafe extern "C" fn(&c_int, *const f64, Indices, Indices, *mut f64, &[c_int; 128], &[f64; 128], &mut c_int);

impl Description {
    fn of(Triangle { is_lower, is_unit }: Triangle) -> Self {
        Self {
            kind: TRIANGULAR,
            fill: 41 - c_int::from(is_lower),
            diagonal: 50 + c_int::from(is_unit),
        }
    }
}

pub struct Mkl {
    version: unsafe extern "C" fn(*mut u8, c_int),
    set_threads: unsafe extern "C" fn(c_int) -> c_int,
    create_csr: CreateCsr<f64>,
    create_f32_csr: CreateCsr<f32>,
    create_bsr: (CreateBsr<f32>, CreateBsr<f64>),
    hint_mm: unsafe extern "C" fn(Handle, c_int, Description, c_int, c_int, c_int) -> c_int,
    mm: (Mm<f32>, Mm<f64>),
    hint_mv: Hint,
    hint_sv: Hint,
    create_complex_csr: CreateCsr<Complex<f64>>,
    complex_mv: Mv<Complex<f64>>,
    trsv: unsafe extern "C" fn(c_int, f64, Handle, Description, *const f64, *mut f64) -> c_int,
    ilu0: Ilu0,
    optimize: unsafe extern "C" fn(Handle) -> c_int,
    mv: Mv<f64>,
    destroy: unsafe extern "C" fn(Handle) -> c_int,
}

impl Mkl {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the path names oneMKL, whose functions have these types with 32-bit integers.
        unsafe {
            let library = super::load(path).context("cannot load oneMKL")?;
            // It would otherwise take oneDNN's OpenMP for its own, whatever the environment says.
            let set_layer: unsafe extern "C" fn(c_int) -> c_int =
                *library.get(b"MKL_Set_Threading_Layer")?;
            ensure!(set_layer(INTEL_THREADING) == INTEL_THREADING, "oneMKL refused its own OpenMP");
            Ok(Self {
                version: *library.get(b"MKL_Get_Version_String")?,
                set_threads: *library.get(b"MKL_Set_Num_Threads_Local")?,
                create_csr: *library.get(b"mkl_sparse_d_create_csr")?,
                create_f32_csr: *library.get(b"mkl_sparse_s_create_csr")?,
                create_bsr: (
                    *library.get(b"mkl_sparse_s_create_bsr")?,
                    *library.get(b"mkl_sparse_d_create_bsr")?,
                ),
                hint_mm: *library.get(b"mkl_sparse_set_mm_hint")?,
                mm: (*library.get(b"mkl_sparse_s_mm")?, *library.get(b"mkl_sparse_d_mm")?),
                hint_mv: *library.get(b"mkl_sparse_set_mv_hint")?,
                hint_sv: *library.get(b"mkl_sparse_set_sv_hint")?,
                create_complex_csr: *library.get(b"mkl_sparse_z_create_csr")?,
                complex_mv: *library.get(b"mkl_sparse_z_mv")?,
                trsv: *library.get(b"mkl_sparse_d_trsv")?,
                ilu0: *library.get(b"dcsrilu0")?,
                optimize: *library.get(b"mkl_sparse_optimize")?,
                mv: *library.get(b"mkl_sparse_d_mv")?,
                destroy: *library.get(b"mkl_sparse_destroy")?,
            })
        }
    }

    pub fn version(&self) -> Result<String> {
        let mut text = [0; 256];
        // SAFETY: it writes at most the length it is given.
        unsafe { (self.version)(text.as_mut_ptr(), 255) };
        let banner = CStr::from_bytes_until_nul(&text)?.to_str()?;
        let number = banner.split([' ', '-']).skip_while(|&word| word != "Version").nth(1);
        Ok(format!("oneMKL {}", number.with_context(|| format!("no version in {banner:?}"))?))
    }

    pub fn for_spmv<'a>(
        &'a self,
        a: &'a Csr<f64>,
        threads: usize,
        optimise: bool,
    ) -> Result<Matrix<'a, f64>> {
        self.matrix(self.create_csr, a, threads, optimise.then_some((self.hint_mv, GENERAL)))
    }

    pub fn for_complex_spmv<'a>(
        &'a self,
        a: &'a Csr<Complex<f64>>,
        threads: usize,
        optimise: bool,
    ) -> Result<Matrix<'a, Complex<f64>>> {
        self.matrix(
            self.create_complex_csr,
            a,
            threads,
            optimise.then_some((self.hint_mv, GENERAL)),
        )
    }

    pub fn for_solve<'a>(
        &'a self,
        a: &'a Csr<f64>,
        triangle: Triangle,
        threads: usize,
        optimise: bool,
    ) -> Result<Matrix<'a, f64>> {
        self.matrix(
            self.create_csr,
            a,
            threads,
            optimise.then_some((self.hint_sv, Description::of(triangle))),
        )
    }

    /// Both factors in one matrix. It has no IC(0), but for a symmetric matrix these have the same product.
    pub fn ilu0(&self, a: &Csr<f64>) -> Result<Csr<f64>> {
        let [offsets, columns] = [a.pattern().offsets(), a.pattern().columns()]
            .map(|all| Vec::from_iter(all.iter().map(|index| index + 1)));
        let (size, mut factors, mut status) = (a.shape().rows().try_into()?, a.clone(), 0);
        let (values, out) = (a.values().as_ptr(), factors.values_mut().as_mut_ptr());
        // SAFETY: these are valid CSR arrays that count from one, and zeros are its default settings.
        unsafe {
            (self.ilu0)(
                &size,
                values,
                offsets.as_ptr(),
                columns.as_ptr(),
                out,
                &[0; _],
                &[0.0; _],
                &mut status,
            )
        };
        succeeded("dcsrilu0", status).map(|()| factors)
    }

    fn matrix<'a, T: sparse_dispatch::Element>(
        &'a self,
        create: CreateCsr<T>,
        a: &'a Csr<T>,
        threads: usize,
        hint: Option<(Hint, Description)>,
    ) -> Result<Matrix<'a, T>> {
        let (shape, threads) = (a.shape(), c_int::try_from(threads)?);
        let (offsets, columns) = (a.pattern().offsets().as_ptr(), a.pattern().columns().as_ptr());
        let (rows, cols) = (shape.rows().try_into()?, shape.cols().try_into()?);
        let (mut handle, values) = (std::ptr::null_mut(), a.values().as_ptr());
        // SAFETY: these are valid CSR arrays whose indices fit an `int`. The handle borrows them,
        // and none of the calls we make writes to them.
        unsafe {
            (self.set_threads)(threads);
            let ends = offsets.add(1);
            let status = create(&mut handle, BASE_ZERO, rows, cols, offsets, ends, columns, values);
            succeeded("creating a matrix", status)?;
            let matrix = Matrix { mkl: self, handle, shape, threads, arrays: PhantomData };
            if let Some((hint, description)) = hint {
                succeeded("a hint", hint(handle, NON_TRANSPOSE, description, EXPECTED_CALLS))?;
                succeeded("mkl_sparse_optimize", (self.optimize)(handle))?;
            }
            Ok(matrix)
        }
    }

    /// CSR if `block` is 1, and otherwise BSR, optimised for the product in `hint` if there is one.
    pub fn for_spmm<'a, T: Real>(
        &'a self,
        pattern: &'a CsrPattern,
        block: usize,
        values: &'a [T],
        threads: usize,
        hint: Option<Gemm>,
    ) -> Result<Matrix<'a, T>> {
        ensure!(values.len() == pattern.nnz() * block * block, "the values do not fit the pattern");
        let grid = pattern.shape();
        let shape = Shape::new(grid.rows() * block, grid.cols() * block);
        let [rows, cols, block, threads] =
            [grid.rows(), grid.cols(), block, threads].map(|n| c_int::try_from(n).unwrap());
        let (offsets, columns, values) =
            (pattern.offsets().as_ptr(), pattern.columns().as_ptr(), values.as_ptr());
        let mut handle = std::ptr::null_mut();
        // SAFETY: as in `matrix`, with a value for each position of each block.
        unsafe {
            (self.set_threads)(threads);
            let (out, ends) = (&raw mut handle, offsets.add(1));
            let status = match block {
                1 => of_type::<CreateCsr<T>>((self.create_f32_csr, self.create_csr))(
                    out, BASE_ZERO, rows, cols, offsets, ends, columns, values,
                ),
                _ => of_type::<CreateBsr<T>>(self.create_bsr)(
                    out, BASE_ZERO, ROW_MAJOR, rows, cols, block, offsets, ends, columns, values,
                ),
            };
            succeeded("creating a matrix", status)?;
            // A refused hint leaves a working handle, which is then the best that oneMKL offers.
            if let Some(gemm) = hint
                && let width = c_int::try_from(gemm.width)?
                && (self.hint_mm)(
                    handle,
                    NON_TRANSPOSE,
                    GENERAL,
                    order(gemm),
                    width,
                    EXPECTED_CALLS,
                ) == 0
            {
                (self.optimize)(handle);
            }
        }
        Ok(Matrix { mkl: self, handle, shape, threads, arrays: PhantomData })
    }
}

fn order(gemm: Gemm) -> c_int {
    if gemm.is_linear { COLUMN_MAJOR } else { ROW_MAJOR }
}

fn succeeded(function: &str, status: c_int) -> Result<()> {
    ensure!(status == 0, "{function} failed with status {status}");
    Ok(())
}

pub struct Matrix<'a, T> {
    mkl: &'a Mkl,
    handle: Handle,
    shape: Shape,
    threads: c_int,
    arrays: PhantomData<&'a [T]>,
}

impl<T: sparse_dispatch::Field> Matrix<'_, T> {
    fn mv(&self, mv: Mv<T>, x: &[T], y: &mut [T]) {
        assert_eq!(Shape::new(y.len(), x.len()), self.shape);
        // SAFETY: the handle is live, and the lengths were just checked.
        let status = unsafe {
            (self.mkl.set_threads)(self.threads);
            mv(NON_TRANSPOSE, T::one(), self.handle, GENERAL, x.as_ptr(), T::zero(), y.as_mut_ptr())
        };
        assert_eq!(status, 0, "oneMKL's product failed");
    }
}

impl Matrix<'_, Complex<f64>> {
    pub fn spmv(&self, x: &[Complex<f64>], y: &mut [Complex<f64>]) {
        self.mv(self.mkl.complex_mv, x, y);
    }
}

impl Matrix<'_, f64> {
    pub fn spmv(&self, x: &[f64], y: &mut [f64]) {
        self.mv(self.mkl.mv, x, y);
    }

    pub fn solve(&self, triangle: Triangle, b: &[f64], x: &mut [f64]) {
        assert_eq!(Shape::new(b.len(), x.len()), self.shape);
        // SAFETY: the handle is live, and the lengths were just checked.
        let status = unsafe {
            (self.mkl.set_threads)(self.threads);
            (self.mkl.trsv)(
                NON_TRANSPOSE,
                1.0,
                self.handle,
                Description::of(triangle),
                b.as_ptr(),
                x.as_mut_ptr(),
            )
        };
        assert_eq!(status, 0, "mkl_sparse_d_trsv failed");
    }
}

impl<T: Real> Matrix<'_, T> {
    pub fn spmm(&self, gemm: Gemm, x: &[T], y: &mut [T]) {
        let (Gemm { width, is_linear, .. }, shape) = (gemm, self.shape);
        assert_eq!([x.len(), y.len()], [self.shape.cols() * width, self.shape.rows() * width]);
        let (x, y, order) = (x.as_ptr(), y.as_mut_ptr(), order(gemm));
        let strides = if is_linear { [shape.cols(), shape.rows()] } else { [width; 2] };
        let [n, ldx, ldy] = [width, strides[0], strides[1]].map(|n| c_int::try_from(n).unwrap());
        // SAFETY: the handle is live, and the lengths were just checked.
        let status = unsafe {
            (self.mkl.set_threads)(self.threads);
            let mm = of_type::<Mm<T>>(self.mkl.mm);
            mm(NON_TRANSPOSE, T::one(), self.handle, GENERAL, order, x, n, ldx, T::zero(), y, ldy)
        };
        assert_eq!(status, 0, "oneMKL's SpMM failed");
    }
}

impl<T> Drop for Matrix<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.mkl.destroy)(self.handle) };
    }
}
