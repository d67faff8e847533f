//! Loads one matrix, and reports the time and the peak memory it took. Then it times writing
//! the matrix to a `.npz`, `.mtx` or `.mtx.gz` file, if one is named.
//!
//!     cargo run --release -p sparse-io --example load -- G3_circuit.mtx copy.npz

use std::process::ExitCode;
use std::time::Instant;

use sparse_io::{Source, write_matrix_market, write_npz};

fn main() -> ExitCode {
    let Some(argument) = std::env::args_os().nth(1) else {
        eprintln!("usage: load FILE-OR-GENERATOR [OUT]");
        return ExitCode::from(2);
    };
    let start = Instant::now();
    let a = match Source::new(&argument).and_then(|source| source.read_csr::<f64>()) {
        Ok(a) => a,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    let seconds = start.elapsed().as_secs_f64();
    let checksum: f64 =
        a.triplets().map(|(_, col, value)| value * (1.0 + (col % 7) as f64 / 8.0)).sum();
    println!("{}, {} entries, checksum {checksum}", a.shape(), a.nnz());

    let pattern = a.pattern();
    let bytes =
        size_of_val(pattern.offsets()) + size_of_val(pattern.columns()) + size_of_val(a.values());
    eprintln!("{seconds:.3} s for {:.1} MB of CSR", bytes as f64 / 1e6);
    if let Some(peak) = peak_resident_bytes() {
        eprintln!("peak resident size {:.1} MB, {:.2}x the CSR", peak / 1e6, peak / bytes as f64);
    }
    if let Some(out) = std::env::args_os().nth(2) {
        let (start, is_npz) = (Instant::now(), out.as_encoded_bytes().ends_with(b".npz"));
        if let Err(error) = if is_npz { write_npz(out, &a) } else { write_matrix_market(out, &a) } {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
        eprintln!("{:.3} s to write", start.elapsed().as_secs_f64());
    }
    ExitCode::SUCCESS
}

/// Known on Linux only.
fn peak_resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}
