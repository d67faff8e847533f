//! `sparse prune`: rewrite a checkpoint, and say what each weight lost.

mod arguments;

use std::io::{self, Write};

use anyhow::Result;
use sparse_io::{Checkpoint, PrunedTensor, Pruning};

pub use self::arguments::Arguments;
use crate::progress::Progress;
use crate::units::count;

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let pattern = arguments.pattern().unwrap_or_else(|usage| usage.exit());
    let model = Checkpoint::open(&arguments.model)?;
    let job = Pruning::new(model, &arguments.out, pattern, |name| arguments.includes(name))?;
    let left_alone: Vec<_> =
        job.left_alone().map(|(name, reason)| format!("{}: {reason}", printable(name))).collect();

    let bar = Progress::bar("pruning");
    let pruned = job.write(move |done, total| bar.set(done, total))?;

    write_table(&pruned, out)?;
    for line in &left_alone {
        writeln!(out, "left alone {line}")?;
    }
    let (pruned, left_alone) = (count(pruned.len(), "weight", "weights"), left_alone.len());
    writeln!(out, "wrote {}: {pruned} pruned, {left_alone} left alone", arguments.out.display())?;
    Ok(())
}

fn write_table(pruned: &[PrunedTensor], out: &mut impl Write) -> io::Result<()> {
    let names: Vec<_> = pruned.iter().map(|tensor| printable(tensor.name())).collect();
    let Some(longest) = names.iter().map(|name| name.chars().count()).max() else { return Ok(()) };
    let width = longest.clamp("weight".len(), 100);
    writeln!(out, "{:width$}  {:>15}  {:4}  relative error", "weight", "shape", "type")?;
    for (name, tensor) in names.iter().zip(pruned) {
        let (shape, dtype, error) =
            (tensor.shape().to_string(), tensor.dtype(), tensor.relative_error());
        writeln!(out, "{name:width$}  {shape:>15}  {dtype:4}  {error:.4}")?;
    }
    Ok(())
}

/// Names come from the file, and must not steer the terminal.
fn printable(name: &str) -> String {
    name.escape_debug().to_string()
}
