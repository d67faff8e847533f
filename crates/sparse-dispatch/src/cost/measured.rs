//! What cards have shown. `cargo xtask gpu-report` writes the lines.

/// A compute capability, a part of a [product's time](super::Times), and how many times as long
/// that part took as the published rates say.
#[rustfmt::skip]
pub(super) const FACTORS: &[((u32, u32), &str, f64)] = &[
];
