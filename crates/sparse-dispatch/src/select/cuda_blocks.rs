//! The CUDA block-sparse kernels, best first. These thresholds come from counting bytes, not from a
//! card.

use sparse_format::{Dtype, Format};
use sparse_kernels::{DeviceInfo, Kernel};

use super::{Preference, Workload};

/// The narrow kernels read the matrix again for each tile of this many columns.
const NARROW_TILE: usize = 16;

pub(super) fn preferences(
    workload: &Workload<'_>,
    block: usize,
    device: &DeviceInfo,
) -> Vec<Preference> {
    let (stats, width) = (workload.stats, workload.operand.width);
    let dtype = stats.dtype();
    let blocks = format!("{block} x {block} blocks of {dtype}");
    let prefer = |name: &str, reason| {
        let kernel = Kernel::all().find(|kernel| kernel.name() == name)?;
        (kernel.supports(Format::Bsr(block), dtype))
            .then(|| Preference { kernel: kernel.name(), reason })
    };

    let cores = if dtype == Dtype::F32 { "register tiles" } else { "tensor cores" };
    let grouped = prefer(
        &format!("bsr-grouped-{block}"),
        format!("X is wide enough to stage in shared memory, and {blocks} run on {cores}"),
    );
    let narrow = prefer(
        &format!("bsr-narrow-{block}"),
        format!("X is narrow, so {blocks} stream from memory straight to the tensor cores"),
    );
    let general = prefer(
        "bsr-general",
        match grouped {
            Some(_) => format!("X is too narrow to fill the tiles of the kernel for {blocks}"),
            None => format!("{blocks} have no kernel of their own"),
        },
    );

    let fits_cache = stats.nnz() * dtype.size() <= device.l2_bytes() / 2;
    let best_first = match width <= widest_unstaged(block, dtype, fits_cache) {
        true if narrow.is_some() => [narrow, grouped, general],
        true => [general, grouped, None],
        false => [grouped, narrow, general],
    };
    best_first.into_iter().flatten().collect()
}

/// The widest X for which reading the matrix once per narrow tile beats one pass of a grouped
/// kernel, whose tiles are 64 columns wide for 16-bit blocks up to 16, and wider otherwise.
fn widest_unstaged(block: usize, dtype: Dtype, fits_cache: bool) -> usize {
    match (dtype, block) {
        (Dtype::F32, _) => NARROW_TILE,
        _ if !fits_cache => NARROW_TILE,
        (_, ..=8) => 2 * NARROW_TILE,
        _ => 4 * NARROW_TILE,
    }
}
