//! Writes vectors and matrices as `.npy` files.

use std::io::{self, Write};
use std::path::Path;

use npyz::{DType, Order, WriteOptions, WriterBuilder};
use sparse_format::{Dtype, Element};
use tile_layout::AsDense;

use super::header::type_name;
use crate::Error;
use crate::output::write_whole;
use crate::scalars::Scalar;

/// Writes a 1-D array. NumPy has no `bf16` or `E4m3`, so those are written as `f32`.
///
/// # Errors
/// If the file cannot be written. An old file at `path` is then left as it was.
pub fn write_npy_vector<T: Element>(path: impl AsRef<Path>, values: &[T]) -> Result<(), Error> {
    write(path.as_ref(), &[values.len() as u64], Order::C, values.iter())
}

/// Writes a 2-D array, in Fortran order if the view is column-major and in C order otherwise.
/// NumPy has no `bf16` or `E4m3`, so those are written as `f32`.
///
/// # Errors
/// If the file cannot be written. An old file at `path` is then left as it was.
pub fn write_npy_matrix<T: Element>(
    path: impl AsRef<Path>,
    matrix: &(impl AsDense<T> + ?Sized),
) -> Result<(), Error> {
    let view = matrix.as_dense();
    let layout = view.layout();
    let is_column_major = layout.rows() > 1 && layout.row_stride() < layout.col_stride();
    let (order, lines) =
        if is_column_major { (Order::Fortran, view.transposed()) } else { (Order::C, view) };
    let count = if layout.is_empty() { 0 } else { lines.layout().rows() };
    let elements = (0..count)
        .flat_map(|line| (0..lines.layout().cols()).filter_map(move |at| lines.get(line, at)));
    write(path.as_ref(), &[layout.rows() as u64, layout.cols() as u64], order, elements)
}

fn write<'a, T: Element>(
    path: &Path,
    shape: &[u64],
    order: Order,
    mut elements: impl Iterator<Item = &'a T>,
) -> Result<(), Error> {
    let widen = matches!(T::DTYPE, Dtype::Bf16 | Dtype::E4m3);
    let scalar = if widen { Scalar::F32 } else { Scalar::of(T::DTYPE) };
    write_whole(path, |writer| {
        write_header(writer, &type_name(scalar), shape, order)?;
        elements.try_for_each(|element| {
            if widen {
                writer.write_all(bytemuck::bytes_of(&element.widen()))
            } else {
                writer.write_all(bytemuck::bytes_of(element))
            }
        })
    })
}

pub(crate) fn write_header(
    out: &mut dyn Write,
    type_name: &str,
    shape: &[u64],
    order: Order,
) -> io::Result<()> {
    let dtype = DType::Plain(type_name.parse().expect("we name only types that NumPy has"));
    let options = WriteOptions::new_header_only().dtype(dtype).shape(shape).order(order);
    options.writer(out).write_header_only().map(drop)
}
