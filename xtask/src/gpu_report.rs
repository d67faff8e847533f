//! `gpu-report`: takes what the GPU kit found on a card into the sources and the docs.
//!
//! Each result is one line of a table, which replaces the line for the same card and subject. So
//! reports from several cards, or from parts of the kit, add up.

mod fit;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const PROVEN: &str = "crates/sparse-kernels/src/kernels/proven.rs";
const MEASURED: &str = "crates/sparse-dispatch/src/cost/measured.rs";
const DOCS: &str = "docs/gpu.md";

/// How a line starts, and the rest of it. Without a rest, the line is taken out.
type Line = (String, Option<String>);

pub fn run(report: &Path, root: &Path) -> Result<()> {
    let text = fs::read(report).with_context(|| format!("cannot read {}", report.display()))?;
    let report: Value = serde_json::from_slice(&text).context("that is not the kit's report")?;
    let device = &report["device"];
    ensure!(device["is_emulated"] == false, "the report is not from a card");
    let (found, version) = (&report["version"], env!("CARGO_PKG_VERSION"));
    ensure!(found == version, "the report is from version {found}, not {version}");
    let card = text_of(&device["name"]);

    // A kernel that ran out of time keeps what an earlier report showed.
    let is_decided =
        |kernel: &&Value| kernel["verdict"] == "passed" || kernel["verdict"] == "failed";
    let verdicts = list(&report["kernels"]).filter(is_decided).map(|kernel| {
        let start = format!("    ({:?}, {card:?}),", text_of(&kernel["name"]));
        (start, (kernel["verdict"] == "passed").then(String::new))
    });
    let proven = update(&root.join(PROVEN), "const PASSED", verdicts.collect())?;
    let on_card = proven.iter().filter(|line| line.ends_with(&format!("{card:?}),")));
    let names: Vec<_> = on_card.filter_map(|line| line.split('"').nth(1)).collect();
    let passed = (!names.is_empty()).then(|| format!(" `{}` |", names.join("`, `")));
    let start = format!("| {card} |");
    update(&root.join(DOCS), "| Card | Kernels", vec![(start.clone(), passed)])?;

    let libraries = report["libraries"].as_object().into_iter().flatten();
    let versions: Vec<_> =
        libraries.map(|(name, own)| format!("{name} {}", text_of(own))).collect();
    let versions = (start, Some(format!(" {} |", versions.join("; "))));
    update(&root.join(DOCS), "| Card | Peers", vec![versions])?;
    let speeds = list(&report["cases"]).filter_map(|case| speed(card, case));
    update(&root.join(DOCS), "| Card | Case", speeds.collect())?;

    let entries = list(&report["cases"]).flat_map(|case| list(&case["entries"]));
    let samples: Vec<_> = entries.filter_map(fit::Sample::of).collect();
    let factors = fit::factors(&samples);
    let capability = &device["compute_capability"];
    let line = |(part, factor)| {
        let start = format!("    (({}, {}), {part:?},", capability[0], capability[1]);
        (start, Some(format!(" {factor:.3}),")))
    };
    update(&root.join(MEASURED), "pub(super) const FACTORS", factors.iter().map(line).collect())?;
    let [before, after] =
        [&fit::Factors::new(), &factors].map(|own| fit::error(&samples, own).exp());
    println!("{} kernels have passed on {card}.", names.len());
    println!(
        "Over {} times, the model's typical error goes from {before:.2}x to {after:.2}x.",
        samples.len()
    );
    Ok(())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The planner's best time on a case and its ratios, or the host's time with each number of threads.
fn speed(card: &str, case: &Value) -> Option<Line> {
    let timed = |side: &'static str| {
        let own = list(&case["entries"]).filter(move |entry| entry["side"] == side);
        own.filter_map(|entry| Some((entry, 1e6 * entry["seconds"].as_f64()?)))
    };
    let fastest = timed("planned").min_by(|left, right| left.1.total_cmp(&right.1));
    let (ours, microseconds) = fastest.or_else(|| timed("host").last())?;
    let ratios = list(&case["ratios"]).filter_map(|ratio| {
        let target = ratio["target"].as_f64().map(|target| format!(" (target {target})"));
        let (value, of) = (ratio["value"].as_f64()?, text_of(&ratio["of"]));
        Some(format!("{value:.2}x {of}{}", target.unwrap_or_default()))
    });
    let threads =
        timed("host").map(|(entry, own)| format!("{}: {own:.1} µs", text_of(&entry["name"])));
    let beside = ratios.chain(threads).collect::<Vec<_>>().join("; ");
    let rest = format!(" {} | {microseconds:.1} | {beside} |", text_of(&ours["detail"]));
    Some((format!("| {card} | `{}` |", text_of(&case["name"])), Some(rest)))
}

/// Edits the table whose heading starts so, in Rust or Markdown, and returns its lines.
fn update(path: &Path, heading: &str, changes: Vec<Line>) -> Result<Vec<String>> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    let top = lines.iter().position(|line| line.starts_with(heading));
    let first = 1 + top.with_context(|| format!("{} lacks `{heading}`", path.display()))?;
    let count = lines[first..].iter().take_while(|line| line.starts_with(['|', ' '])).count();
    let mut table = lines[first..first + count].to_vec();
    for (start, rest) in changes {
        let place = table.iter().position(|line| line.starts_with(&start));
        let replaced = place.map_or(table.len()..table.len(), |place| place..place + 1);
        table.splice(replaced, rest.map(|rest| start + &rest));
    }
    lines.splice(first..first + count, table.iter().cloned());
    fs::write(path, lines.join("\n") + "\n")?;
    Ok(table)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn report(merge: &str) -> Value {
        // Memory takes 1.5 times as long as predicted, and a launch half as long.
        let forced = [1.0, 3.0, 10.0, 100.0, 1000.0].map(|memory| {
            let model =
                json!({"in_turn": {"launch": 3.0}, "at_once": {"memory": memory}, "exposed": 0.1});
            json!({"side": "kernel", "seconds": 1.5 + 1.5 * memory, "model": model})
        });
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "device": {"name": "Card", "compute_capability": [7, 1], "is_emulated": false},
            "libraries": {"cuBLAS": "13"},
            "kernels": [{"name": "sell-32", "verdict": "passed"}, {"name": "csr-merge", "verdict": merge}],
            "cases": [{"name": "forced", "entries": forced}, {
                "name": "stencil",
                "entries": [{"side": "planned", "seconds": 2e-5, "detail": "sell-32"}],
                "ratios": [{"of": "copy", "value": 0.9, "target": 0.85}],
            }],
        })
    }

    #[test]
    fn a_report_fills_the_tables_and_a_later_one_replaces_its_lines() {
        let root = tempfile::tempdir().unwrap();
        let at = |file| root.path().join(file);
        for file in [PROVEN, MEASURED, DOCS] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::copy(crate::shell::root().join(file), at(file)).unwrap();
        }
        let take = |report: Value| {
            fs::write(at("report.json"), report.to_string())?;
            run(&at("report.json"), root.path())
        };
        let count = |file, line| fs::read_to_string(at(file)).unwrap().matches(line).count();
        for (verdict, is_proven) in [("passed", 1), ("unfinished", 1), ("failed", 0)] {
            take(report(verdict)).unwrap();
            assert_eq!(count(PROVEN, "    (\"csr-merge\", \"Card\"),\n"), is_proven);
        }
        for (file, line) in [
            (PROVEN, "    (\"sell-32\", \"Card\"),\n];"),
            (MEASURED, "    ((7, 1), \"launch\", 0.500),\n    ((7, 1), \"memory\", 1.500),\n];"),
            (DOCS, "|\n| Card | `sell-32` |\n"),
            (DOCS, "|\n| Card | cuBLAS 13 |\n"),
            (DOCS, "|\n| Card | `stencil` | sell-32 | 20.0 | 0.90x copy (target 0.85) |\n"),
        ] {
            assert_eq!(count(file, line), 1, "{line}");
        }
        let mut rehearsal = report("passed");
        rehearsal["device"]["is_emulated"] = true.into();
        assert_eq!(take(rehearsal).unwrap_err().to_string(), "the report is not from a card");
    }
}
