//! AOCL-Sparse, loaded at run time. Signatures follow `aoclsparse.h` of release 5.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use sparse_dispatch::{Complex, Csr, Element, Field, Real, Shape};

use super::{Gemm, of_type};

type Handle = *mut c_void;

const NON_TRANSPOSE: c_int = 111;
const ROW_MAJOR: c_int = 0;
const COLUMN_MAJOR: c_int = 1;
const TRIANGULAR: c_int = 3;
const BASE_ZERO: c_int = 0;
const EXPECTED_CALLS: c_int = 1_000_000;

#[rustfmt::skip]
type Create<T> = unsafe extern "C" fn(*mut Handle, c_int, c_int, c_int, c_int, *const u32, *const u32, *const T) -> c_int;
type Hint = unsafe extern "C" fn(Handle, c_int, Handle, c_int) -> c_int;
#[rustfmt::skip]
type Mv<T> = unsafe extern "C" fn(c_int, *const T, Handle, Handle, *const T, *const T, *mut T) -> c_int;
#[rustfmt::skip]
type Mm<T> = unsafe extern "C" fn(c_int, T, Handle, Handle, c_int, *const T, c_int, c_int, T, *mut T, c_int) -> c_int;

pub struct Aocl {
    /// The description of a general matrix with indices from zero.
    general: Handle,
    /// Those of an upper and of a lower triangle.
    triangles: [Handle; 2],
    version: unsafe extern "C" fn() -> *const c_char,
    set_threads: unsafe extern "C" fn(c_int),
    create_f64: Create<f64>,
    create_f32: Create<f32>,
    hint_mv: Hint,
    hint_mm: Hint,
    optimize: unsafe extern "C" fn(Handle) -> c_int,
    hint_sv: Hint,
    create_complex: Create<Complex<f64>>,
    complex_mv: Mv<Complex<f64>>,
    trsv: unsafe extern "C" fn(c_int, f64, Handle, Handle, *const f64, *mut f64) -> c_int,
    mv: Mv<f64>,
    mm: (Mm<f32>, Mm<f64>),
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
}

impl Aocl {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the path names AOCL-Sparse, whose functions have these types with 32-bit integers.
        unsafe {
            let library = super::load(path).context("cannot load AOCL-Sparse")?;
            let describe: unsafe extern "C" fn(*mut Handle) -> c_int =
                *library.get(b"aoclsparse_create_mat_descr")?;
            let mut general = null_mut();
            succeeded("aoclsparse_create_mat_descr", describe(&mut general))?;
            let set = |name: &[u8], description: Handle, value: c_int| {
                let set: unsafe extern "C" fn(Handle, c_int) -> c_int = *library.get(name)?;
                succeeded("describing a triangle", set(description, value))
            };
            let mut triangles = [null_mut(); 2];
            for (triangle, fill_mode) in triangles.iter_mut().zip([1, 0]) {
                succeeded("aoclsparse_create_mat_descr", describe(triangle))?;
                set(b"aoclsparse_set_mat_type", *triangle, TRIANGULAR)?;
                set(b"aoclsparse_set_mat_fill_mode", *triangle, fill_mode)?;
            }
            Ok(Self {
                general,
                triangles,
                hint_sv: *library.get(b"aoclsparse_set_sv_hint")?,
                create_complex: *library.get(b"aoclsparse_create_zcsr")?,
                complex_mv: *library.get(b"aoclsparse_zmv")?,
                trsv: *library.get(b"aoclsparse_dtrsv")?,
                version: *library.get(b"aoclsparse_get_version")?,
                set_threads: *library.get(b"omp_set_num_threads")?,
                create_f64: *library.get(b"aoclsparse_create_dcsr")?,
                create_f32: *library.get(b"aoclsparse_create_scsr")?,
                hint_mv: *library.get(b"aoclsparse_set_mv_hint")?,
                hint_mm: *library.get(b"aoclsparse_set_mm_hint")?,
                optimize: *library.get(b"aoclsparse_optimize")?,
                mv: *library.get(b"aoclsparse_dmv")?,
                mm: (*library.get(b"aoclsparse_scsrmm")?, *library.get(b"aoclsparse_dcsrmm")?),
                destroy: *library.get(b"aoclsparse_destroy")?,
            })
        }
    }

    pub fn version(&self) -> Result<String> {
        // SAFETY: it returns a static string that ends in NUL.
        let banner = unsafe { CStr::from_ptr((self.version)()) }.to_str()?;
        Ok(banner.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
    }

    pub fn for_spmv<'a>(
        &'a self,
        a: &'a Csr<f64>,
        threads: usize,
        optimise: bool,
    ) -> Result<Matrix<'a, f64>> {
        self.matrix(self.create_f64, a, threads, optimise.then_some((self.hint_mv, self.general)))
    }

    pub fn for_complex_spmv<'a>(
        &'a self,
        a: &'a Csr<Complex<f64>>,
        threads: usize,
        optimise: bool,
    ) -> Result<Matrix<'a, Complex<f64>>> {
        self.matrix(
            self.create_complex,
            a,
            threads,
            optimise.then_some((self.hint_mv, self.general)),
        )
    }

    pub fn for_solve<'a>(
        &'a self,
        a: &'a Csr<f64>,
        is_lower: bool,
        threads: usize,
    ) -> Result<Matrix<'a, f64>> {
        self.matrix(
            self.create_f64,
            a,
            threads,
            Some((self.hint_sv, self.triangles[usize::from(is_lower)])),
        )
    }

    pub fn for_spmm<'a, T: Real>(
        &'a self,
        a: &'a Csr<T>,
        threads: usize,
        optimise: bool,
    ) -> Result<Matrix<'a, T>> {
        self.matrix(
            of_type((self.create_f32, self.create_f64)),
            a,
            threads,
            optimise.then_some((self.hint_mm, self.general)),
        )
    }

    fn matrix<'a, T: Element>(
        &'a self,
        create: Create<T>,
        a: &'a Csr<T>,
        threads: usize,
        hint: Option<(Hint, Handle)>,
    ) -> Result<Matrix<'a, T>> {
        let (rows, cols) = (a.shape().rows().try_into()?, a.shape().cols().try_into()?);
        let (nnz, threads) = (a.nnz().try_into()?, threads.try_into()?);
        let (offsets, columns) = (a.pattern().offsets().as_ptr(), a.pattern().columns().as_ptr());
        let (mut handle, values) = (null_mut(), a.values().as_ptr());
        // SAFETY: these are valid CSR arrays whose indices fit an `int`. The handle borrows them,
        // and none of the calls we make writes to them.
        unsafe {
            (self.set_threads)(threads);
            let status = create(&mut handle, BASE_ZERO, rows, cols, nnz, offsets, columns, values);
            succeeded("creating a matrix", status)?;
            let matrix = Matrix { aocl: self, handle, a, threads };
            if let Some((hint, description)) = hint {
                succeeded("a hint", hint(handle, NON_TRANSPOSE, description, EXPECTED_CALLS))?;
                succeeded("aoclsparse_optimize", (self.optimize)(handle))?;
            }
            Ok(matrix)
        }
    }
}

fn succeeded(step: &str, status: c_int) -> Result<()> {
    ensure!(status == 0, "AOCL-Sparse: {step} failed with status {status}");
    Ok(())
}

pub struct Matrix<'a, T> {
    aocl: &'a Aocl,
    handle: Handle,
    a: &'a Csr<T>,
    threads: c_int,
}

impl<T: Field> Matrix<'_, T> {
    fn mv(&self, mv: Mv<T>, x: &[T], y: &mut [T]) {
        let Self { aocl, handle, a, threads } = *self;
        assert_eq!(Shape::new(y.len(), x.len()), a.shape());
        // SAFETY: the handle is live, and the lengths were just checked.
        let status = unsafe {
            (aocl.set_threads)(threads);
            mv(
                NON_TRANSPOSE,
                &T::one(),
                handle,
                aocl.general,
                x.as_ptr(),
                &T::zero(),
                y.as_mut_ptr(),
            )
        };
        assert_eq!(status, 0, "AOCL-Sparse's product failed");
    }
}

impl Matrix<'_, Complex<f64>> {
    pub fn spmv(&self, x: &[Complex<f64>], y: &mut [Complex<f64>]) {
        self.mv(self.aocl.complex_mv, x, y);
    }
}

impl Matrix<'_, f64> {
    pub fn spmv(&self, x: &[f64], y: &mut [f64]) {
        self.mv(self.aocl.mv, x, y);
    }

    pub fn solve(&self, is_lower: bool, b: &[f64], x: &mut [f64]) {
        let Self { aocl, handle, a, threads } = *self;
        assert_eq!(Shape::new(b.len(), x.len()), a.shape());
        // SAFETY: the handle is live, and the lengths were just checked.
        let status = unsafe {
            (aocl.set_threads)(threads);
            (aocl.trsv)(
                NON_TRANSPOSE,
                1.0,
                handle,
                aocl.triangles[usize::from(is_lower)],
                b.as_ptr(),
                x.as_mut_ptr(),
            )
        };
        assert_eq!(status, 0, "aoclsparse_dtrsv failed");
    }
}

impl<T: Real> Matrix<'_, T> {
    pub fn spmm(&self, Gemm { width, is_linear, .. }: Gemm, x: &[T], y: &mut [T]) {
        let Self { aocl, handle, a, threads } = *self;
        let (rows, cols) = (a.shape().rows(), a.shape().cols());
        assert_eq!([x.len(), y.len()], [cols * width, rows * width]);
        let (order, strides) =
            if is_linear { (COLUMN_MAJOR, [cols, rows]) } else { (ROW_MAJOR, [width; 2]) };
        let [n, ldx, ldy] = [width, strides[0], strides[1]].map(|n| c_int::try_from(n).unwrap());
        let (x, y) = (x.as_ptr(), y.as_mut_ptr());
        // SAFETY: the handle is live, and the lengths were just checked.
        let status = unsafe {
            (aocl.set_threads)(threads);
            let mm = of_type::<Mm<T>>(aocl.mm);
            mm(NON_TRANSPOSE, T::one(), handle, aocl.general, order, x, n, ldx, T::zero(), y, ldy)
        };
        assert_eq!(status, 0, "AOCL-Sparse's SpMM failed");
    }
}

impl<T> Drop for Matrix<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.aocl.destroy)(&mut self.handle) };
    }
}
