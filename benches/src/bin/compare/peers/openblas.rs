//! OpenBLAS, loaded at run time from SciPy's wheel, which prefixes its symbols.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;

use anyhow::{Context, Result};

use super::Gemm;

const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;
const AS_IS: c_int = 111;
const TRANSPOSED: c_int = 112;

type In = *const f32;
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(c_int, c_int, c_int, c_int, c_int, c_int, f32, In, c_int, In, c_int, f32, *mut f32, c_int);
#[rustfmt::skip]
type Sgemv = unsafe extern "C" fn(c_int, c_int, c_int, c_int, f32, In, c_int, In, c_int, f32, *mut f32, c_int);

pub struct OpenBlas {
    configuration: unsafe extern "C" fn() -> *const c_char,
    set_threads: unsafe extern "C" fn(c_int),
    sgemm: Sgemm,
    sgemv: Sgemv,
}

impl OpenBlas {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the path names OpenBLAS, whose functions have these types.
        unsafe {
            let library = super::load(path).context("cannot load OpenBLAS")?;
            Ok(Self {
                configuration: *library.get(b"scipy_openblas_get_config")?,
                set_threads: *library.get(b"scipy_openblas_set_num_threads")?,
                sgemm: *library.get(b"scipy_cblas_sgemm")?,
                sgemv: *library.get(b"scipy_cblas_sgemv")?,
            })
        }
    }

    pub fn version(&self) -> Result<String> {
        // SAFETY: it returns a static string that ends in NUL.
        let configuration = unsafe { CStr::from_ptr((self.configuration)()) }.to_str()?;
        Ok(configuration.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
    }

    pub fn multiply(
        &self,
        gemm: Gemm,
        threads: usize,
        (a, is_by_rows): (&[f32], bool),
        x: &[f32],
        y: &mut [f32],
    ) {
        let Gemm { rows, cols, width, is_linear } = gemm;
        assert_eq!([a.len(), x.len(), y.len()], [rows * cols, cols * width, rows * width]);
        let [m, k, n, threads] = [rows, cols, width, threads].map(|n| c_int::try_from(n).unwrap());
        let (a, x, y) = (a.as_ptr(), x.as_ptr(), y.as_mut_ptr());
        let (a_order, lda) = if is_by_rows { (ROW_MAJOR, k) } else { (COLUMN_MAJOR, m) };
        let (order, ldx, ldy) = if is_linear { (COLUMN_MAJOR, k, m) } else { (ROW_MAJOR, n, n) };
        let a_form = if a_order == order { AS_IS } else { TRANSPOSED };
        // SAFETY: the lengths were just checked.
        unsafe {
            (self.set_threads)(threads);
            match width {
                1 => (self.sgemv)(a_order, AS_IS, m, k, 1.0, a, lda, x, 1, 0.0, y, 1),
                _ => (self.sgemm)(order, a_form, AS_IS, m, n, k, 1.0, a, lda, x, ldx, 0.0, y, ldy),
            }
        }
    }
}
