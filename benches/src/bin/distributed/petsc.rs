//! PETSc's distributed product, loaded at run time.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use libloading::Library;
use sparse_dispatch::Csr;
use sparse_mpi::mpi::ffi::{MPI_Comm, RSMPI_COMM_WORLD};

/// A `Mat` or a `Vec`.
type Object = *mut c_void;

const DETERMINE: c_int = -1;
const IN_PLACE: c_int = 3;

/// Calls a function of PETSc's. Each argument is given with its type in the header.
macro_rules! call {
    ($petsc:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: the types are the header's, and each pointer is to as much as the call uses.
        let status = unsafe {
            $petsc.0.get::<unsafe extern "C" fn($($type),*) -> c_int>(name.as_bytes())?($($argument),*)
        };
        ensure!(status == 0, "PETSc's {name} failed with {status}");
    }};
}

#[derive(Clone, Copy)]
pub struct Petsc(&'static Library);

pub struct Matrix {
    petsc: Petsc,
    multiply: unsafe extern "C" fn(Object, Object, Object) -> c_int,
    a: Object,
    x: Object,
    y: Object,
    rows: usize,
}

impl Petsc {
    /// MPI has been started.
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: loading PETSc runs nothing that needs care.
        let petsc = Self(Box::leak(Box::new(unsafe { Library::new(path) }?)));
        call!(petsc, PetscInitializeNoArguments());
        Ok(petsc)
    }

    pub fn version(self) -> Result<String> {
        let (mut major, mut minor) = (0, 0);
        call!(self, PetscGetVersionNumber(
            &mut major => *mut c_int, &mut minor => *mut c_int,
            null_mut() => *mut c_int, null_mut() => *mut c_int
        ));
        Ok(format!("{major}.{minor}"))
    }

    /// Takes this rank's rows of a square matrix, and of x.
    pub fn matrix(self, format: &CStr, own: &Csr<f64>, x_values: &[f64]) -> Result<Matrix> {
        let (rows, pattern) = (own.shape().rows(), own.pattern());
        ensure!(x_values.len() == rows);
        let [mut a, mut x, mut y] = [null_mut(); 3];
        call!(self, MatCreateMPIAIJWithArrays(
            RSMPI_COMM_WORLD => MPI_Comm, rows as c_int => c_int, rows as c_int => c_int,
            DETERMINE => c_int, DETERMINE => c_int, pattern.offsets().as_ptr() => *const u32,
            pattern.columns().as_ptr() => *const u32, own.values().as_ptr() => *const f64,
            &mut a => *mut Object
        ));
        if format != c"aij" {
            call!(self, MatConvert(
                a => Object, format.as_ptr() => *const c_char, IN_PLACE => c_int, &mut a => *mut Object
            ));
        }
        call!(self, MatCreateVecs(a => Object, &mut x => *mut Object, &mut y => *mut Object));
        self.with_values(x, rows, |values| values.copy_from_slice(x_values))?;
        // SAFETY: this is its type in the header.
        let multiply = *unsafe { self.0.get(b"MatMult") }?;
        Ok(Matrix { petsc: self, multiply, a, x, y, rows })
    }

    fn with_values<R>(
        self,
        vector: Object,
        len: usize,
        visit: impl FnOnce(&mut [f64]) -> R,
    ) -> Result<R> {
        let mut first = null_mut();
        call!(self, VecGetArray(vector => Object, &mut first => *mut *mut f64));
        // SAFETY: PETSc lends the vector's `len` local values until they are restored.
        let values = (len > 0).then(|| unsafe { std::slice::from_raw_parts_mut(first, len) });
        let result = visit(values.unwrap_or_default());
        call!(self, VecRestoreArray(vector => Object, &mut first => *mut *mut f64));
        Ok(result)
    }
}

impl Matrix {
    pub fn multiply(&self) {
        // SAFETY: the vectors were made for this matrix.
        assert_eq!(unsafe { (self.multiply)(self.a, self.x, self.y) }, 0);
    }

    pub fn y(&self) -> Result<Vec<f64>> {
        self.petsc.with_values(self.y, self.rows, |values| values.to_vec())
    }

    fn destroy(&mut self) -> Result<()> {
        call!(self.petsc, MatDestroy(&mut self.a => *mut Object));
        call!(self.petsc, VecDestroy(&mut self.x => *mut Object));
        call!(self.petsc, VecDestroy(&mut self.y => *mut Object));
        Ok(())
    }
}

impl Drop for Matrix {
    fn drop(&mut self) {
        self.destroy().expect("PETSc frees what it made");
    }
}
