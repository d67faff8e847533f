//! The two ways to multiply a matrix by an X of a wider type.

use std::any::Any;

use sparse_format::backend::zeroed;

use super::*;

/// Loads a kernel that reads a matrix of `W` as it is, against an X of `T`. Equal types are in the
/// first module, and others in the second, under both their names.
pub(crate) fn load_pair<W: Element, T: Element>(
    cuda: &Cuda,
    [same, mixed]: [&Module; 2],
    kernel: &str,
    threads: u32,
) -> Result<EntryPoint> {
    if W::DTYPE == T::DTYPE {
        return EntryPoint::load(cuda, same, kernel, T::DTYPE, threads);
    }
    EntryPoint::load(cuda, mixed, &format!("{kernel}_{}", W::DTYPE), T::DTYPE, threads)
}

/// Hands `pack` the matrix in X's type, which holds its values exactly.
pub(crate) fn with_widened<W: Element, T: Element>(
    csr: &Csr<W>,
    pack: impl FnOnce(&Csr<T>) -> Result<Box<Layout<T>>>,
) -> Result<Box<Layout<T>>> {
    if let Some(same) = (csr as &dyn Any).downcast_ref() {
        return pack(same);
    }
    let (offsets, columns) = (copied(csr.pattern().offsets())?, copied(csr.pattern().columns())?);
    pack(&Csr::new(csr.shape(), offsets, columns, copied(csr.values())?)?.cast()?)
}

fn copied<Item: bytemuck::Pod>(items: &[Item]) -> Result<Vec<Item>> {
    let mut copy = zeroed(items.len())?;
    copy.copy_from_slice(items);
    Ok(copy)
}
