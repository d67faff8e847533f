//! The CPU's model: a kernel's time is a sum of amounts of work, each times a fitted rate.

use sparse_cpu::cost::{Amounts, Planning, RateKey, Running};

/// The seconds to plan, and for one product.
pub(super) fn seconds(amounts: &Amounts, instruction_set: &str) -> [f64; 2] {
    fn total<T: bytemuck::Pod>(amounts: T, rates: T) -> f64 {
        let [amounts, rates] =
            [&amounts, &rates].map(|it| bytemuck::cast_slice(bytemuck::bytes_of(it)));
        1e-9 * amounts
            .iter()
            .zip(rates)
            .map(|(amount, rate): (&f64, &f64)| amount * rate)
            .sum::<f64>()
    }
    let (planning, mut running) = nanoseconds(amounts.key);
    running.steps = step_nanoseconds(amounts.key, instruction_set, running.steps);
    [total(amounts.planning, planning), total(amounts.running, running)]
}

/// What an inner step takes with each instruction set, given what it takes with AVX2.
///
/// Only those of AVX2 were fitted. The dot products of AVX-512 follow the inner loops of one Zen 4
/// core: 0.34 ns a step, or 0.49 with the shuffle of 2:4. That core takes floats no faster in 512 bits
/// than in 256, so their rates stay. The others scale with the instructions that a step takes.
fn step_nanoseconds(key: RateKey, instruction_set: &str, avx2: [f64; 3]) -> [f64; 3] {
    use RateKey::*;
    let is_wide = instruction_set.starts_with("avx512");
    let slowness = match (instruction_set, key) {
        (_, TileBytes | TilePairs) if is_wide => return [0.34, 0.7, 0.2],
        (_, BitmapBytes | BitmapPairs) if is_wide => return [0.34, 1.2, 0.7],
        (_, BitmapFloats) if is_wide => return [avx2[0], 1.2, 0.7],
        (_, TwoFourBytes) if is_wide => return [0.49, 1.4, 0.4],
        ("avx512bf16", TwoFourPairs) => return [0.49, 1.4, 0.4],
        // Without its instruction it is at best level with `2:4-narrow`, and a plan that took it
        // would have no faster kernel for a wide X.
        ("avx512" | "avx2", TwoFourPairs) => 2.0,
        ("avx512bf16" | "avx512" | "avx2", _) => 1.0,
        // Without a shuffle of bytes, these go a lane at a time.
        ("sse2" | "portable", BitmapFloats | BitmapBytes | TwoFourBytes | TwoFourPairs) => 12.0,
        ("neon", TileBytes | BitmapBytes | TwoFourBytes) => 3.0,
        ("neondot", TileBytes | BitmapBytes | TwoFourBytes) => 0.8,
        // A gather takes as many scalar loads with any vectors.
        (_, CsrSimd | Sell | Ell | Hyb | Csr5) => 1.0,
        _ => 2.0,
    };
    avx2.map(|rate| rate * slowness)
}

/// The rates with AVX2. `cargo xtask bench fit` prints these lines.
#[rustfmt::skip]
fn nanoseconds(key: RateKey) -> (Planning, Running) {
    match key {
        RateKey::CsrSimd => (Planning { plan: 9900.0, entry: 2.0, byte: 0.2, row: 2.0 }, Running { pass: 730.0, steps: [0.21, 0.35, 0.3], store: 2.1, branch: 2.3, misses: [0.48, 1.6, 8.0], l3_byte: 0.0096, memory_byte: 0.045, copy: 2.2 }),
        RateKey::CsrRows => (Planning { plan: 19000.0, entry: 4.2, byte: 0.11, row: 13.0 }, Running { pass: 1000.0, steps: [0.2, 0.27, 0.2], store: 0.86, branch: 3.9, misses: [0.57, 0.76, 3.5], l3_byte: 0.0089, memory_byte: 0.017, copy: 0.3 }),
        RateKey::CsrTiled => (Planning { plan: 37000.0, entry: 5.8, byte: 0.085, row: 4.2 }, Running { pass: 770.0, steps: [0.16, 0.39, 0.2], store: 0.65, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.0073, memory_byte: 0.014, copy: 0.26 }),
        RateKey::Sell => (Planning { plan: 37000.0, entry: 0.31, byte: 0.24, row: 6.2 }, Running { pass: 840.0, steps: [0.24, 0.082, 0.22], store: 0.31, branch: 4.0, misses: [0.48, 1.1, 5.9], l3_byte: 0.013, memory_byte: 0.047, copy: 2.0 }),
        RateKey::Ell => (Planning { plan: 9200.0, entry: 0.41, byte: 0.059, row: 2.8 }, Running { pass: 880.0, steps: [0.24, 0.059, 0.3], store: 0.64, branch: 0.56, misses: [0.54, 1.3, 4.0], l3_byte: 0.01, memory_byte: 0.044, copy: 2.3 }),
        RateKey::Hyb => (Planning { plan: 10000.0, entry: 0.42, byte: 0.073, row: 3.1 }, Running { pass: 890.0, steps: [0.26, 0.56, 0.21], store: 0.7, branch: 1.0, misses: [0.51, 1.1, 3.5], l3_byte: 0.011, memory_byte: 0.041, copy: 2.3 }),
        RateKey::Csr5 => (Planning { plan: 8500.0, entry: 0.64, byte: 0.034, row: 0.098 }, Running { pass: 890.0, steps: [0.34, 0.3, 0.3], store: 0.23, branch: 4.0, misses: [0.58, 0.82, 4.8], l3_byte: 0.011, memory_byte: 0.038, copy: 2.1 }),
        RateKey::TwoFourNarrow => (Planning { plan: 8700.0, entry: 2.8, byte: 0.21, row: 2.2 }, Running { pass: 930.0, steps: [0.32, 0.46, 1.5], store: 0.0, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.0061, memory_byte: 0.028, copy: 1.1 }),
        RateKey::TwoFourWide => (Planning { plan: 6700.0, entry: 2.1, byte: 0.31, row: 2.0 }, Running { pass: 1200.0, steps: [0.26, 0.16, 0.3], store: 0.68, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.02, memory_byte: 0.019, copy: 0.52 }),
        RateKey::TwoFourBytes => (Planning { plan: 9000.0, entry: 2.0, byte: 0.3, row: 2.0 }, Running { pass: 1000.0, steps: [0.75, 2.0, 1.0], store: 2.0, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.005, memory_byte: 0.025, copy: 0.5 }),
        RateKey::TwoFourPairs => (Planning { plan: 9000.0, entry: 2.0, byte: 0.3, row: 2.0 }, Running { pass: 1000.0, steps: [1.2, 2.0, 1.0], store: 2.0, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.005, memory_byte: 0.025, copy: 0.5 }),
        RateKey::Blocks => (Planning { plan: 3500.0, entry: 0.05, byte: 0.48, row: 3.6 }, Running { pass: 1400.0, steps: [0.25, 0.63, 0.3], store: 0.61, branch: 4.0, misses: [0.023, 0.16, 1.8], l3_byte: 0.0, memory_byte: 0.018, copy: 0.61 }),
        RateKey::BlocksNarrow => (Planning { plan: 8700.0, entry: 0.0, byte: 0.41, row: 4.9 }, Running { pass: 1200.0, steps: [0.33, 0.99, 0.3], store: 1.6, branch: 4.0, misses: [0.28, 0.98, 4.0], l3_byte: 0.011, memory_byte: 0.035, copy: 0.38 }),
        RateKey::GeneralBlocks => (Planning { plan: 400.0, entry: 0.81, byte: 0.35, row: 11.0 }, Running { pass: 1900.0, steps: [0.27, 0.69, 0.3], store: 2.7, branch: 4.0, misses: [0.0, 2.1, 6.9], l3_byte: 0.00027, memory_byte: 0.039, copy: 0.63 }),
        RateKey::GeneralBlocksNarrow => (Planning { plan: 7900.0, entry: 0.0, byte: 0.43, row: 2.7 }, Running { pass: 1900.0, steps: [0.39, 1.2, 0.6], store: 0.95, branch: 4.0, misses: [0.27, 0.95, 4.0], l3_byte: 0.012, memory_byte: 0.04, copy: 1.8 }),
        RateKey::BlockSpmv2 => (Planning { plan: 7400.0, entry: 0.0, byte: 0.36, row: 5.8 }, Running { pass: 1200.0, steps: [0.14, 0.3, 0.13], store: 1.4, branch: 2.7, misses: [0.49, 0.85, 7.5], l3_byte: 0.0093, memory_byte: 0.045, copy: 2.5 }),
        RateKey::BlockSpmv3 => (Planning { plan: 6800.0, entry: 0.45, byte: 0.25, row: 6.8 }, Running { pass: 1300.0, steps: [0.12, 0.3, 0.12], store: 1.7, branch: 0.0, misses: [0.35, 1.3, 6.5], l3_byte: 0.008, memory_byte: 0.053, copy: 2.6 }),
        RateKey::BlockSpmv4 => (Planning { plan: 13000.0, entry: 0.0073, byte: 0.28, row: 1.3 }, Running { pass: 800.0, steps: [0.061, 0.3, 0.076], store: 1.3, branch: 0.0, misses: [0.29, 1.0, 4.0], l3_byte: 0.011, memory_byte: 0.066, copy: 2.8 }),
        RateKey::BlockSpmv6 => (Planning { plan: 10000.0, entry: 1.0, byte: 0.18, row: 2.5 }, Running { pass: 840.0, steps: [0.058, 0.3, 0.079], store: 1.4, branch: 0.052, misses: [0.31, 1.0, 4.0], l3_byte: 0.0092, memory_byte: 0.068, copy: 2.5 }),
        RateKey::TileFloats => (Planning { plan: 9000.0, entry: 2.0, byte: 0.3, row: 2.0 }, Running { pass: 1000.0, steps: [0.35, 1.0, 0.4], store: 2.0, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.005, memory_byte: 0.025, copy: 0.5 }),
        RateKey::TileBytes => (Planning { plan: 9000.0, entry: 2.0, byte: 0.3, row: 2.0 }, Running { pass: 1000.0, steps: [0.75, 1.5, 0.4], store: 2.0, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.005, memory_byte: 0.025, copy: 0.5 }),
        RateKey::BitmapFloats => (Planning { plan: 9000.0, entry: 2.0, byte: 0.3, row: 2.0 }, Running { pass: 1000.0, steps: [0.35, 1.3, 0.6], store: 2.0, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.005, memory_byte: 0.025, copy: 0.5 }),
        RateKey::BitmapBytes => (Planning { plan: 9000.0, entry: 2.0, byte: 0.3, row: 2.0 }, Running { pass: 1000.0, steps: [0.75, 4.0, 3.0], store: 2.0, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.005, memory_byte: 0.025, copy: 0.5 }),
        RateKey::TilePairs => nanoseconds(RateKey::TileFloats),
        RateKey::BitmapPairs => nanoseconds(RateKey::BitmapFloats),
    }
}
