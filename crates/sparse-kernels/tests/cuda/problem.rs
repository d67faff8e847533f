//! Small-integer problems. They sum exactly in any order, so no tolerance hides a lost entry.

use sparse_format::{Coo, Csr, Element, Format, Product};
use sparse_kernels::{Cuda, CudaError, CudaMatrix, Kernel};

pub fn kernel(name: &str) -> Kernel {
    sparse_kernels::kernels().find(|kernel| kernel.name() == name).unwrap()
}

/// The kernels that are packed from CSR without fill, in every float type.
pub fn spmv_kernels() -> impl Iterator<Item = Kernel> {
    sparse_kernels::kernels().filter(|kernel| {
        !kernel.format().is_structured()
            && !matches!(kernel.format(), Format::Dense | Format::Bitmap)
            && !kernel.name().contains("complex")
    })
}

pub fn upload<T: Element>(
    cuda: &Cuda,
    a: &Csr<T>,
    kernel: Kernel,
) -> Result<CudaMatrix<T>, CudaError> {
    CudaMatrix::new(cuda, &a.clone().into(), &[kernel])
}

/// A matrix with the given columns in each row.
pub fn matrix(rows: usize, cols: usize, mut columns: impl FnMut(usize) -> Vec<usize>) -> Csr<f64> {
    let triplets: Vec<_> = (0..rows)
        .flat_map(|row| columns(row).into_iter().map(move |col| (row, col)))
        .enumerate()
        .map(|(entry, (row, col))| (row, col, [1.0, 2.0, -1.0, 3.0, 5.0][entry % 5]))
        .collect();
    Coo::from_triplets((rows, cols), triplets).unwrap().to_csr().unwrap()
}

pub fn with_row_lengths(lengths: &[usize]) -> Csr<f64> {
    let cols = lengths.iter().max().unwrap_or(&0) + 13;
    matrix(lengths.len(), cols, |row| (0..lengths[row]).map(|slot| slot + row * 7 % 13).collect())
}

pub fn vector(len: usize) -> Vec<f64> {
    (0..len).map(|index| [1.0, -2.0, 3.0, 1.0, 4.0, -1.0, 2.0][index % 7]).collect()
}

pub fn scalar_product(a: &Csr<f64>, x: &[f64]) -> Vec<f64> {
    let mut y = vec![0.0; a.shape().rows()];
    for (row, col, value) in a.triplets() {
        y[row] += value * x[col];
    }
    y
}

/// Compares `A x` on the device with the exact sums, rounded once.
#[track_caller]
pub fn check<T: Element>(kernel: Kernel, a: &Csr<f64>, x: &[f64]) {
    let cuda = Cuda::new(0).unwrap();
    let on_device = upload(&cuda, &a.clone().cast::<T>().unwrap(), kernel).unwrap();
    let input = cuda.upload(&x.iter().map(|&x| T::from_f64(x)).collect::<Vec<_>>()).unwrap();
    // Exposes a row that is left unwritten, or read although beta is zero.
    let mut y = cuda.upload(&vec![T::from_f64(f64::NAN); a.shape().rows()]).unwrap();
    on_device
        .multiply(kernel, Product::new(&input, &mut y), &mut on_device.scratch(1).unwrap())
        .unwrap();

    let found = cuda.download(&y).unwrap();
    for (row, sum) in scalar_product(a, x).into_iter().enumerate() {
        let (found, expected) = (found[row].to_f64(), T::from_f64(sum).to_f64());
        assert!(
            found == expected || (found.is_nan() && expected.is_nan()),
            "{kernel:?}, {}, {}: row {row} is {found}, not {expected}",
            T::DTYPE,
            a.shape(),
        );
    }
}
