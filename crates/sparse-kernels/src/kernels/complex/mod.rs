//! A real or complex matrix against a complex X, in CSR or in sliced ELL.

#[cfg(feature = "cuda")]
mod launch;

use sparse_format::Format;
use sparse_format::backend::{Entry, Profile};

use super::common::cost::ByColumn;
use super::common::{WARP_SIZE, lane_bits};
use super::{Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

pub(super) struct Rows {
    is_sliced: bool,
}

pub(super) static KERNELS: &[Entry<Rows>] = &[
    entry(
        "csr-complex",
        Format::Csr,
        Rows { is_sliced: false },
        "{rows}, and a few threads share each",
    )
    .complex(),
    entry(
        "sell-complex",
        Format::Sell,
        Rows { is_sliced: true },
        "{rows}, and a thread to each reads adjacent words",
    )
    .complex(),
];

impl Variant for Rows {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        if self.is_sliced { &launch::SLICED } else { &launch::PLAIN }
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        let Profile { rows, nnz, longest_row, row_deviation, element, .. } = *profile;
        if self.is_sliced {
            let stored = nnz + WARP_SIZE as f64 * (longest_row + rows / 1024.0 * row_deviation);
            let bytes = stored * (element + 4.0) + 12.0 * rows;
            return ByColumn::by_rows(profile).load(&Profile { stored, bytes, ..*profile }, device);
        }
        let mean = (nnz / rows.max(1.0)).max(1.0);
        let lanes = f64::from(1 << lane_bits(rows as usize, nnz as usize, longest_row as usize));
        let (threads, longest_chain) = (rows * lanes, (longest_row / lanes).ceil());
        // A warp waits for its longest row, and then sums across lanes.
        let waste = (mean + row_deviation + lanes * (1.0 + lanes.log2())) / mean;
        ByColumn { threads, longest_chain, waste, ..ByColumn::by_rows(profile) }
            .load(profile, device)
    }
}
