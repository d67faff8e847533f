//! What ELL and HYB do in one product.

use sparse_format::Format;
use sparse_format::backend::Profile;

use super::geometry::GROUP_ROWS;
use crate::cost::{Processor, RateKey, Work};

pub(super) fn work(profile: &Profile<'_>, _: Processor) -> Work {
    let Profile { rows, nnz, stored, length_changes, structure, .. } = *profile;
    if profile.format == Format::Ell {
        // Slots that are padding in all of eight rows are skipped.
        let visited = (nnz + 1.5 * rows * profile.row_deviation).min(stored);
        let work = Work::by_column(RateKey::Ell, profile, [visited, stored - visited, 0.0]);
        return Work {
            surprises: length_changes.min(rows / GROUP_ROWS as f64),
            ..work.with_short_indices(profile)
        };
    }
    let overflow = nnz * structure.overflow_share;
    let long = overflow.min(nnz * structure.long_row_share);
    let work = Work::by_column(RateKey::Hyb, profile, [stored - overflow, overflow - long, long]);
    Work { surprises: length_changes.min(overflow) / 2.0, ..work.with_short_indices(profile) }
}
