//! Counts what ranks would exchange, for more ranks than one machine can start.

use anyhow::Result;
use sparse_io::Source;

pub const MATRICES: [&str; 2] = ["poisson3d:128", "powerlaw:2097152"];
const RANKS: [usize; 7] = [1, 2, 4, 16, 64, 256, 1024];

pub fn print<'a>(sources: impl Iterator<Item = &'a (String, Source)>) -> Result<()> {
    println!(
        "\nFor one `f64` SpMV, each the most of any rank.\n\n\
         | Matrix | Ranks | Its own x, KiB | Received, KiB | Sent, KiB | Neighbours |\n{}|",
        "|---".repeat(6)
    );
    for (name, source) in sources {
        let a = source.read_csr::<f64>()?;
        for count in RANKS {
            let parts = source.divide_rows(count)?;
            // For each pair of ranks, the rows of x that go from the second to the first.
            let mut rows = vec![vec![0; count]; count];
            let mut last_reader = vec![usize::MAX; a.shape().cols()];
            for (rank, own) in parts.iter().enumerate() {
                for col in own.clone().flat_map(|row| a.row(row).0).map(|&col| col as usize) {
                    if !own.contains(&col) && std::mem::replace(&mut last_reader[col], rank) != rank
                    {
                        rows[rank][parts.partition_point(|part| part.end <= col)] += 1;
                    }
                }
            }
            let most = |of: &dyn Fn(usize) -> usize| (0..count).map(of).max().unwrap_or(0);
            let [own, received, sent] = [
                most(&|rank| parts[rank].len()),
                most(&|rank| rows[rank].iter().sum()),
                most(&|rank| rows.iter().map(|reader| reader[rank]).sum()),
            ]
            .map(|rows| (rows * size_of::<f64>()).div_ceil(1024));
            let neighbours = most(&|rank| rows[rank].iter().filter(|&&rows| rows > 0).count());
            println!("| {name} | {count} | {own} | {received} | {sent} | {neighbours} |");
        }
    }
    Ok(())
}
