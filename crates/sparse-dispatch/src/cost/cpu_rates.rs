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
        RateKey::CsrSimd => (Planning { plan: 11000.0, entry: 2.0, byte: 0.2, row: 2.0 }, Running { pass: 600.0, steps: [0.19, 0.37, 0.3], store: 2.0, branch: 2.5, misses: [0.55, 1.5, 4.0], l3_byte: 0.012, memory_byte: 0.046, copy: 1.2 }),
        RateKey::CsrRows => (Planning { plan: 17000.0, entry: 5.5, byte: 0.0, row: 15.0 }, Running { pass: 760.0, steps: [0.21, 0.26, 0.19], store: 0.98, branch: 3.2, misses: [0.45, 1.2, 4.2], l3_byte: 0.0091, memory_byte: 0.02, copy: 0.26 }),
        RateKey::CsrTiled => (Planning { plan: 29000.0, entry: 6.3, byte: 0.032, row: 3.7 }, Running { pass: 730.0, steps: [0.15, 0.41, 0.16], store: 0.62, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.0093, memory_byte: 0.01, copy: 0.16 }),
        RateKey::Sell => (Planning { plan: 33000.0, entry: 0.85, byte: 0.19, row: 4.9 }, Running { pass: 740.0, steps: [0.22, 0.076, 0.2], store: 0.31, branch: 4.0, misses: [0.53, 1.4, 5.9], l3_byte: 0.015, memory_byte: 0.05, copy: 0.96 }),
        RateKey::Ell => (Planning { plan: 8300.0, entry: 0.33, byte: 0.072, row: 2.2 }, Running { pass: 910.0, steps: [0.21, 0.1, 0.3], store: 0.59, branch: 0.15, misses: [0.53, 1.2, 4.0], l3_byte: 0.014, memory_byte: 0.05, copy: 0.99 }),
        RateKey::Hyb => (Planning { plan: 9500.0, entry: 0.38, byte: 0.082, row: 2.9 }, Running { pass: 820.0, steps: [0.23, 0.5, 0.19], store: 0.71, branch: 0.63, misses: [0.46, 1.2, 4.9], l3_byte: 0.014, memory_byte: 0.047, copy: 1.2 }),
        RateKey::Csr5 => (Planning { plan: 7900.0, entry: 0.65, byte: 0.031, row: 0.091 }, Running { pass: 730.0, steps: [0.31, 0.3, 0.3], store: 0.26, branch: 4.0, misses: [0.55, 0.74, 2.5], l3_byte: 0.013, memory_byte: 0.042, copy: 1.1 }),
        RateKey::TwoFourNarrow => (Planning { plan: 5200.0, entry: 2.5, byte: 0.22, row: 2.5 }, Running { pass: 1400.0, steps: [0.28, 0.34, 1.5], store: 0.31, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.01, memory_byte: 0.019, copy: 0.9 }),
        RateKey::TwoFourWide => (Planning { plan: 7700.0, entry: 2.6, byte: 0.24, row: 2.5 }, Running { pass: 1200.0, steps: [0.2, 0.22, 0.3], store: 0.74, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.021, memory_byte: 0.013, copy: 0.28 }),
        RateKey::TwoFourBytes => (Planning { plan: 19000.0, entry: 1.5, byte: 0.19, row: 1.9 }, Running { pass: 620.0, steps: [0.88, 0.28, 1.1], store: 0.68, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.017, memory_byte: 0.03, copy: 0.65 }),
        RateKey::TwoFourPairs => (Planning { plan: 3900.0, entry: 3.1, byte: 0.22, row: 2.2 }, Running { pass: 1100.0, steps: [1.4, 0.31, 1.2], store: 0.55, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.0068, memory_byte: 0.031, copy: 0.64 }),
        RateKey::Blocks => (Planning { plan: 3500.0, entry: 1.1, byte: 0.36, row: 7.6 }, Running { pass: 1300.0, steps: [0.19, 0.39, 0.3], store: 0.74, branch: 4.0, misses: [0.0, 0.54, 4.0], l3_byte: 0.0028, memory_byte: 0.047, copy: 0.48 }),
        RateKey::BlocksNarrow => (Planning { plan: 8600.0, entry: 0.53, byte: 0.36, row: 0.0 }, Running { pass: 1700.0, steps: [0.2, 0.63, 0.3], store: 1.7, branch: 4.0, misses: [0.3, 1.2, 4.0], l3_byte: 0.015, memory_byte: 0.04, copy: 0.32 }),
        RateKey::GeneralBlocks => (Planning { plan: 2400.0, entry: 1.9, byte: 0.21, row: 14.0 }, Running { pass: 1400.0, steps: [0.24, 0.63, 0.3], store: 3.0, branch: 4.0, misses: [0.0, 2.1, 3.4], l3_byte: 0.0, memory_byte: 0.045, copy: 0.57 }),
        RateKey::GeneralBlocksNarrow => (Planning { plan: 6800.0, entry: 1.2, byte: 0.3, row: 0.0 }, Running { pass: 2400.0, steps: [0.3, 1.3, 0.54], store: 1.3, branch: 4.0, misses: [0.34, 1.2, 4.0], l3_byte: 0.015, memory_byte: 0.045, copy: 0.86 }),
        RateKey::BlockSpmv2 => (Planning { plan: 6500.0, entry: 0.56, byte: 0.3, row: 11.0 }, Running { pass: 1100.0, steps: [0.1, 0.3, 0.11], store: 1.4, branch: 2.1, misses: [0.61, 0.72, 5.0], l3_byte: 0.013, memory_byte: 0.044, copy: 2.0 }),
        RateKey::BlockSpmv3 => (Planning { plan: 7400.0, entry: 1.3, byte: 0.18, row: 3.9 }, Running { pass: 1300.0, steps: [0.1, 0.3, 0.1], store: 1.9, branch: 0.0, misses: [0.29, 0.84, 4.0], l3_byte: 0.011, memory_byte: 0.057, copy: 1.8 }),
        RateKey::BlockSpmv4 => (Planning { plan: 9700.0, entry: 0.56, byte: 0.26, row: 1.6 }, Running { pass: 790.0, steps: [0.049, 0.3, 0.062], store: 1.5, branch: 0.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.014, memory_byte: 0.058, copy: 0.92 }),
        RateKey::BlockSpmv6 => (Planning { plan: 8700.0, entry: 1.1, byte: 0.18, row: 3.9 }, Running { pass: 790.0, steps: [0.041, 0.3, 0.058], store: 1.7, branch: 0.79, misses: [0.31, 1.0, 4.0], l3_byte: 0.014, memory_byte: 0.055, copy: 1.6 }),
        RateKey::TileFloats => (Planning { plan: 12000.0, entry: 0.61, byte: 1.1, row: 0.35 }, Running { pass: 1600.0, steps: [0.31, 0.75, 0.37], store: 2.4, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.0048, memory_byte: 0.032, copy: 0.45 }),
        RateKey::TileBytes => (Planning { plan: 8500.0, entry: 0.0, byte: 1.0, row: 0.0 }, Running { pass: 610.0, steps: [0.89, 0.36, 1.1], store: 1.1, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.00083, memory_byte: 0.019, copy: 0.66 }),
        RateKey::BitmapFloats => (Planning { plan: 9400.0, entry: 1.3, byte: 0.4, row: 6.9 }, Running { pass: 2200.0, steps: [0.37, 0.29, 0.9], store: 0.71, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.019, memory_byte: 0.023, copy: 0.55 }),
        RateKey::BitmapBytes => (Planning { plan: 6800.0, entry: 0.4, byte: 0.055, row: 2.9 }, Running { pass: 1900.0, steps: [1.1, 0.31, 3.3], store: 0.54, branch: 4.0, misses: [0.3, 1.0, 4.0], l3_byte: 0.022, memory_byte: 0.03, copy: 0.66 }),
        RateKey::TilePairs => nanoseconds(RateKey::TileFloats),
        RateKey::BitmapPairs => nanoseconds(RateKey::BitmapFloats),
    }
}
