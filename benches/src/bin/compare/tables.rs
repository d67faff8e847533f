//! The results as Markdown, for docs/performance.md.

use sparse_benches::escape;

use crate::race::Outcome;
use crate::report::{Report, Row, Summary};

/// A column's heading, and its cell in each row.
type Column<'a, R> = (&'a str, &'a dyn Fn(&R) -> String);

pub fn markdown(report: &Report) -> String {
    let Report { machine, libraries, rounds, runs, cases } = report;
    let mut text = format!(
        "Machine: {}. Peers: {}.\n\n\
         Rounds in a run: {rounds}. Runs: {runs}. A time is the median of the rounds, and a case \
         shows its middle run. A ratio is the fastest peer's time over ours.\n\n",
        escape::markdown(&machine.to_string()),
        escape::markdown(&libraries.join(", ")),
    );
    text += &summary(report);
    let losses: Vec<_> = cases.iter().filter(|row| row.middle.ratio < 1.0).collect();
    text += "\n## Where we lose\n\n";
    text += &match losses.is_empty() {
        true => "In no case's middle run.\n".into(),
        false => case_table(&losses, *runs, |row| format!("{}/{}", row.group, row.label())),
    };
    for rows in report.groups() {
        text += &format!("\n## {}\n\n", rows[0].title);
        text += &case_table(&Vec::from_iter(rows), *runs, |row| row.label().to_owned());
    }
    text
}

fn summary(report: &Report) -> String {
    let groups: Vec<_> = report.groups().map(|rows| (rows, Summary::of(rows))).collect();
    let columns: [Column<'_, (&[Row], Summary)>; 8] = [
        ("Product", &|(rows, _)| rows[0].title.clone()),
        ("Cases", &|(rows, _)| rows.len().to_string()),
        ("Geometric mean", &|(_, all)| format!("{:.2}x", all.ratio)),
        ("Least", &|(_, all)| format!("{:.2}x", all.least_ratio)),
        ("Share of limit", &|(_, all)| format!("{:.0}%", all.percent_of_limit)),
        ("Planning, in products", &|(_, all)| format!("{:.1}", all.plan_in_products)),
        ("Each run's mean", &|(_, all)| all.run_ratios.clone()),
        ("Least in any run", &|(_, all)| format!("{:.2}x", all.least_in_any_run)),
    ];
    table(&groups, &columns[..if report.runs > 1 { 8 } else { 6 }])
}

fn case_table(rows: &[&Row], runs: u16, name: fn(&Row) -> String) -> String {
    let over_sparse = |Outcome { ours, sparse_peers, .. }: &Outcome| {
        let peer = sparse_peers.first()?;
        Some(format!("{:.2}x {}", peer.seconds / ours.seconds, peer.name))
    };
    let columns: [Column<'_, &Row>; 10] = [
        ("Case", &|row| name(row)),
        ("Entries", &|row| with_commas(row.middle.nnz)),
        ("Kernel", &|row| row.middle.ours.name.clone()),
        ("Time, µs", &|row| microseconds(row.middle.ours.seconds)),
        ("Ratio", &|row| format!("{:.2}x", row.middle.ratio)),
        ("Least", &|row| if runs > 1 { format!("{:.2}x", row.least_ratio) } else { String::new() }),
        ("Share of limit", &|row| format!("{:.0}%", 100.0 * row.middle.limit.share)),
        ("Limit", &|row| row.middle.limit.rate()),
        // How it was set up is in the JSON.
        ("Peer", &|row| row.middle.peers[0].library().into()),
        ("Over sparse peers", &|row| over_sparse(&row.middle).unwrap_or_default()),
    ];
    table(rows, &columns)
}

/// Leaves out the columns that are empty.
fn table<R>(rows: &[R], columns: &[Column<'_, R>]) -> String {
    let is_used = |(_, cell): &&Column<'_, R>| rows.iter().any(|row| !cell(row).is_empty());
    let columns: Vec<_> = columns.iter().filter(is_used).collect();
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text = line(columns.iter().map(|(heading, _)| heading.to_string()).collect());
    text += &format!("{}|\n", "|---".repeat(columns.len()));
    for row in rows {
        text += &line(columns.iter().map(|(_, cell)| escape::markdown(&cell(row))).collect());
    }
    text
}

fn microseconds(seconds: f64) -> String {
    match seconds * 1e6 {
        time @ ..100.0 => format!("{time:.1}"),
        time => with_commas(time.round() as usize),
    }
}

fn with_commas(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}
