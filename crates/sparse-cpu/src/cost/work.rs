//! How a kernel describes what it does in one product.

use sparse_format::backend::Profile;

use super::RateKey;
use crate::runtime::by_column::LEAST_SCATTERED_WIDTH;

/// The width of the vectors that the rates were fitted with.
pub(crate) const LANES: f64 = 8.0;

/// What one product does.
pub(crate) struct Work {
    pub key: RateKey,
    /// The positions that the layout holds, and their size.
    pub stored: f64,
    pub bytes: f64,
    /// How many times the matrix is read.
    pub passes: f64,
    /// Inner steps, of up to three kinds that each have their own rate.
    pub steps: [f64; 3],
    /// Vectors or elements of Y that are finished.
    pub stores: f64,
    /// Loop exits that follow no pattern, in one pass.
    pub surprises: f64,
    /// The reads of X that an index steers, in one pass, and the bytes of each.
    pub gathers: (f64, f64),
    /// The most columns that those spread over at a time, if the kernel limits that.
    pub panel: Option<f64>,
    /// Bytes of Y that are fetched only to be overwritten, where a rival streams past the cache.
    pub refetched: f64,
    /// Elements of X and Y that are copied.
    pub staged: f64,
    /// The most threads that it can keep busy.
    pub parallelism: f64,
    pub repacks: bool,
}

impl Work {
    /// One column at a time, each through a contiguous copy unless it is one already.
    pub fn by_column(key: RateKey, profile: &Profile<'_>, steps: [f64; 3]) -> Self {
        let Profile { rows, cols, nnz, stored, bytes, width, element, .. } = *profile;
        let is_staged = element < 4.0 || width > 1.0 && profile.has_contiguous_rows;
        Self {
            key,
            stored,
            bytes,
            passes: width,
            steps: steps.map(|steps| steps * width),
            stores: rows * width,
            surprises: 0.0,
            gathers: (nnz, sum_bytes(profile)),
            panel: None,
            refetched: 0.0,
            staged: if is_staged { (rows + cols) * width } else { 0.0 },
            parallelism: f64::INFINITY,
            repacks: false,
        }
    }

    /// `panel` columns at a time, in vectors along the rows of a packed copy of X.
    pub fn by_panel(key: RateKey, profile: &Profile<'_>, panel: f64) -> Self {
        let Profile { rows, cols, stored, width, .. } = *profile;
        let vectors = (width / LANES).ceil() * sum_bytes(profile) / 4.0;
        let passes = (width / panel).ceil();
        Self {
            passes,
            steps: [stored * vectors, stored * passes, 0.0],
            stores: rows * vectors,
            gathers: (0.0, 0.0),
            staged: cols * width,
            parallelism: rows / LANES,
            ..Self::by_column(key, profile, [0.0; 3])
        }
    }

    /// `panel` columns at a time, in vectors of A's values. An `f64` step is a kind of its own.
    pub fn streamed(key: RateKey, profile: &Profile<'_>, panel: f64) -> Self {
        let Profile { rows, stored, width, .. } = *profile;
        let (work, steps) = (Self::by_panel(key, profile, panel), stored * width / LANES);
        let (single, double) = if sum_bytes(profile) > 4.0 { (0.0, steps) } else { (steps, 0.0) };
        Self { steps: [single, work.steps[1] / LANES, double], stores: rows * width, ..work }
    }

    /// The same, unless X is so wide that the kernel's entries are scattered. The first kind of step
    /// must be a gathered entry, of which a scattered one costs a dozen, and more with each column.
    pub fn or_scattered(self, profile: &Profile<'_>) -> Self {
        let Profile { rows, cols, nnz, width, .. } = *profile;
        if width < LEAST_SCATTERED_WIDTH as f64 {
            return self;
        }
        let is_staged = profile.element < 4.0 || !profile.has_contiguous_rows;
        Self {
            passes: 1.0,
            steps: [nnz * (12.0 + 0.15 * width * sum_bytes(profile)), 0.0, 0.0],
            stores: rows * width / LANES,
            gathers: (nnz, width * sum_bytes(profile)),
            staged: if is_staged { (rows + cols) * width } else { 0.0 },
            ..self
        }
    }

    /// The same, for a layout that keeps 16-bit columns where it can.
    pub fn with_short_indices(self, profile: &Profile<'_>) -> Self {
        Self { bytes: self.bytes - (4.0 - index_bytes(profile)) * self.stored, ..self }
    }
}

pub(crate) fn sum_bytes(profile: &Profile<'_>) -> f64 {
    if profile.input.is_complex() { profile.input.size() as f64 } else { profile.element.max(4.0) }
}

/// Two, if nearby rows' columns mostly lie within 16 bits of each other.
pub(crate) fn index_bytes(Profile { structure, .. }: &Profile<'_>) -> f64 {
    let is_near = structure.reach <= f64::from(u16::MAX) || structure.scattered_share < 0.1;
    if is_near { 2.0 } else { 4.0 }
}
