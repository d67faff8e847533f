//! Times `repack` on 64 MiB against `memcpy`, both on one thread and into touched memory.
//!
//! Run it with `cargo run --release -p tile-layout --example repack_speed`.

use std::fmt::Debug;
use std::hint::black_box;
use std::time::Instant;

use tile_layout::{Axis, Placement, StorageLevels, StorageMisfit, repack};

const K: Axis = Axis::K;
const N: Axis = Axis::N;
const BYTES: usize = 64 << 20;
const ROWS: usize = 4096;
const ROUNDS: usize = 9;

fn main() -> Result<(), StorageMisfit> {
    println!("Medians of {ROUNDS} rounds, each a memcpy and then a repack.");
    println!(
        "{:<34} {:>5} {:>11} {:>11} {:>6}",
        "", "bytes", "repack GB/s", "memcpy GB/s", "ratio"
    );
    measure::<u16>()?;
    measure::<u32>()?;
    measure::<u64>()
}

fn measure<T: Copy + Debug + PartialEq + From<u16>>() -> Result<(), StorageMisfit> {
    let len = BYTES / size_of::<T>();
    let place = |tiles: &[(Axis, usize)], order: &[Axis]| {
        StorageLevels::new(tiles).grid(order)?.over(&[(K, ROWS), (N, len / ROWS)])
    };
    let rows = place(&[], &[N, K])?;
    let tiles = place(&[(N, 32), (K, 32)], &[N, K])?;
    let cases = [
        ("row-major to 32 x 32 tiles", &rows, &tiles),
        ("32 x 32 tiles to row-major", &tiles, &rows),
        ("row-major to column-major", &rows, &place(&[], &[K, N])?),
        ("row-major to panels of 4 rows", &rows, &place(&[(K, 4)], &[N, K])?),
        (
            "row-major to 16 x 8 fragments",
            &rows,
            &place(&[(N, 2), (K, 2), (N, 4), (K, 8)], &[N, K])?,
        ),
    ];
    // A prime period, so that no row or tile repeats its neighbour.
    let source: Vec<T> = (0..len).map(|index| T::from((index % 65_521) as u16)).collect();
    let mut destination = source.clone();
    for (name, from, to) in cases {
        let (mut memcpy_rates, mut repack_rates) = ([0.0; ROUNDS], [0.0; ROUNDS]);
        for round in 0..ROUNDS {
            let start = Instant::now();
            black_box(&mut destination).copy_from_slice(black_box(&source));
            memcpy_rates[round] = rate_since(start);
            let start = Instant::now();
            repack(black_box(&source), from, black_box(&mut destination), to, T::from(0))?;
            repack_rates[round] = rate_since(start);
        }
        spot_check(&source, from, &destination, to);
        let (repack, memcpy) = (median(repack_rates), median(memcpy_rates));
        let (bytes, percent) = (size_of::<T>(), 100.0 * repack / memcpy);
        println!("{name:<34} {bytes:>5} {repack:>11.1} {memcpy:>11.1} {percent:>5.0}%");
    }
    Ok(())
}

fn rate_since(start: Instant) -> f64 {
    BYTES as f64 / start.elapsed().as_secs_f64() / 1e9
}

fn median(mut rates: [f64; ROUNDS]) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[ROUNDS / 2]
}

fn spot_check<T: Debug + PartialEq>(source: &[T], from: &Placement, packed: &[T], to: &Placement) {
    for offset in (0..packed.len()).step_by(1009) {
        let origin = to.coordinate(offset).and_then(|coordinate| from.offset(&coordinate));
        assert_eq!(Some(&packed[offset]), origin.map(|origin| &source[origin]), "{to}");
    }
}
