//! The results of all runs, and their lines on the terminal.

use anyhow::{Result, ensure};
use sparse_benches::chart::{self, Bar, Panel};
use sparse_benches::machine::Machine;
use sparse_benches::timing::{geometric_mean, least};

use crate::Bench;
use crate::jobs::Case;
use crate::race::Outcome;

#[derive(serde::Serialize)]
pub struct Report {
    pub machine: Machine,
    pub libraries: Vec<String>,
    pub rounds: u16,
    pub runs: u16,
    pub cases: Vec<Row>,
}

/// One case's results.
#[derive(serde::Serialize)]
pub struct Row {
    pub group: String,
    #[serde(skip)]
    pub title: String,
    name: String,
    /// The run with the middle ratio, or the lower of the middle two.
    #[serde(flatten)]
    pub middle: Outcome,
    pub least_ratio: f64,
    /// The runs, in order, if there were several.
    #[serde(skip_serializing_if = "is_single")]
    runs: Vec<Outcome>,
}

fn is_single(runs: &[Outcome]) -> bool {
    runs.len() == 1
}

impl Row {
    /// Its name without a file's ending.
    pub fn label(&self) -> &str {
        let strip = |name, ending| str::strip_suffix(name, ending).unwrap_or(name);
        [".gz", ".mtx", ".smtx", ".npz"].into_iter().fold(&self.name, strip)
    }
}

/// The figures for a group of cases.
pub struct Summary {
    pub ratio: f64,
    /// The geometric mean of each run.
    pub run_ratios: String,
    pub least_ratio: f64,
    pub least_in_any_run: f64,
    pub percent_of_limit: f64,
    pub plan_in_products: f64,
}

impl Summary {
    pub fn of(rows: &[Row]) -> Self {
        let mean = |of: &dyn Fn(&Row) -> f64| geometric_mean(rows.iter().map(of));
        let of_run = |run: usize| format!("{:.2}", mean(&|row| row.runs[run].ratio));
        Self {
            ratio: mean(&|row| row.middle.ratio),
            run_ratios: (0..rows[0].runs.len()).map(of_run).collect::<Vec<_>>().join(", "),
            least_ratio: least(rows.iter().map(|row| row.middle.ratio)),
            least_in_any_run: least(rows.iter().map(|row| row.least_ratio)),
            percent_of_limit: mean(&|row| 100.0 * row.middle.limit.share),
            plan_in_products: mean(&|row| row.middle.plan_in_products()),
        }
    }
}

impl Report {
    pub fn new(
        bench: &Bench,
        libraries: Vec<String>,
        runs: u16,
        outcomes: impl Iterator<Item = (Case, Vec<Outcome>)>,
    ) -> Result<Self> {
        let row = |(Case { group, title, name, .. }, runs): (Case, Vec<Outcome>)| {
            let mut sorted: Vec<_> = runs.iter().collect();
            sorted.sort_by(|left, right| left.ratio.total_cmp(&right.ratio));
            let least_ratio = sorted.first()?.ratio;
            let middle = sorted[(sorted.len() - 1) / 2].clone();
            Some(Row { group, title, name, middle, least_ratio, runs })
        };
        let cases: Vec<_> = outcomes.filter_map(row).collect();
        ensure!(!cases.is_empty(), "every case was skipped");
        Ok(Self { machine: bench.machine.clone(), libraries, rounds: bench.rounds, runs, cases })
    }

    pub fn groups(&self) -> impl Iterator<Item = &[Row]> {
        self.cases.chunk_by(|left, right| left.group == right.group)
    }

    pub fn print_summary(&self) {
        if self.runs > 1 {
            print_heading("middle run");
            for row in &self.cases {
                print_line(&format!("{}/{}", row.group, row.name), &row.middle);
            }
        }
        println!(
            "\nRatio is the fastest peer's time over ours. Plan is planning time, in products. \
             Limit is the least possible time over ours."
        );
        for rows in self.groups() {
            let Summary { ratio, least_ratio, percent_of_limit, plan_in_products, .. } =
                Summary::of(rows);
            print!(
                "{}: geometric mean {ratio:.2}x over {} cases, least {least_ratio:.2}x, \
                 plan {plan_in_products:.1}, limit {percent_of_limit:.0}%",
                rows[0].group,
                rows.len(),
            );
            if self.runs > 1 {
                let Summary { run_ratios, least_in_any_run, .. } = Summary::of(rows);
                print!("; runs {run_ratios}, least in any {least_in_any_run:.2}x");
            }
            println!();
        }
    }

    pub fn chart(&self) -> String {
        let bar = |row: &Row| Bar {
            name: row.label().to_owned(),
            ratio: row.middle.ratio,
            least: (self.runs > 1).then_some(row.least_ratio),
        };
        let panel = |rows: &[Row]| Panel {
            title: rows[0].title.clone(),
            bars: rows.iter().map(bar).collect(),
        };
        chart::draw(&self.machine.to_string(), &self.groups().map(panel).collect::<Vec<_>>())
    }
}

pub fn print_heading(first: &str) {
    println!(
        "\n{first:<42} {:>10} {:<11} {:>9} {:>9} {:>6} {:>6} {:>5}  fastest peer; what limits; other peers, µs",
        "entries", "kernel", "ours µs", "peer µs", "ratio", "plan", "limit"
    );
}

pub fn print_line(name: &str, outcome: &Outcome) {
    let Outcome { nnz, ours, peers, sparse_peers, ratio, limit, .. } = outcome;
    let sparse = sparse_peers.first().map_or(String::new(), |peer| {
        format!("; {:.2}x {}", peer.seconds / ours.seconds, peer.name)
    });
    let mut others = String::new();
    for (index, peer) in peers.iter().enumerate().skip(1) {
        if peers[..index].iter().all(|faster| faster.library() != peer.library()) {
            others += &format!("; {} {:.1}", peer.library(), peer.seconds * 1e6);
        }
    }
    println!(
        "{name:<42} {nnz:>10} {:<11} {:>9.1} {:>9.1} {ratio:>5.2}x {:>6.1} {:>4.0}%  {}{sparse}; {}{others}",
        ours.name,
        ours.seconds * 1e6,
        peers[0].seconds * 1e6,
        outcome.plan_in_products(),
        100.0 * limit.share,
        peers[0].name,
        limit.rate(),
    );
}
