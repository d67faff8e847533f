//! The host side of `sell/sell.cuh`.

use super::pack::PackedSell;
use crate::kernels::launch::*;

static MODULE: Module = module!("sell");

pub(super) static PACKER: Packer = packer!(
    f64, f32, f16, bf16 + widened => |cuda, Csr(matrix), _| prepare(cuda, matrix).map(Batched::into_layout)
);

const THREADS: u32 = 128;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    slices: CUdeviceptr,
    indices: CUdeviceptr,
    values: CUdeviceptr,
    row_order: CUdeviceptr,
    rows: u32,
    width: u32,
}

fn prepare<T: Element>(cuda: &Cuda, csr: &Csr<T>) -> Result<Batched<T>> {
    let kernel = Forms::load::<T>(cuda, &MODULE, "32", THREADS)?;
    let (packed, rows) = (PackedSell::new(csr)?, csr.shape().rows() as u32);
    let mut own = Batched::new(cuda);
    let slices = own.arrays.add(&packed.slices)?;
    let indices = own.arrays.add(&packed.indices)?;
    let values = own.arrays.add_values(&packed.values)?;
    let row_order = own.arrays.add(&packed.row_order)?;
    let args = move |Batch { operands, width, .. }| Args {
        operands,
        slices,
        indices,
        values,
        row_order,
        rows,
        width,
    };
    // SAFETY: `PackedSell::new` laid out a validated matrix. An empty row order has a null address.
    Ok(unsafe { own.then(kernel, rows.div_ceil(THREADS), args) })
}
