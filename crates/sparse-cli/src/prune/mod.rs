//! `sparse prune`: rewrite a checkpoint, and say what each weight lost.

mod arguments;

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use sparse_io::command::{self, printable};
use sparse_io::{Checkpoint, Fault, PrunedTensor, Pruning, Source};

pub use self::arguments::Arguments;
use self::arguments::exit_with_conflict;
use crate::output::{check_kind, check_not_input};
use crate::progress::Progress;
use crate::units::count;

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let (options, model) = (arguments.options()?, Checkpoint::open(&arguments.model)?);
    check_output(arguments, &model)?;
    let job = Pruning::with_options(model, &arguments.out, options).map_err(|error| match error
        .fault()
    {
        Fault::UnknownAxis { .. } => {
            anyhow!("{error}: --input-axis 0 for GPT-2's Conv1D, or --input-axis 1 for Linear")
        }
        _ => error.into(),
    })?;
    let left_alone = job.left_alone().len();
    let mut notes: Vec<_> =
        job.left_alone().map(|(name, reason)| format!("left alone {name}: {reason}")).collect();
    if job.left_alone().any(|(_, reason)| reason.can_be_forced()) {
        notes.push("--force REGEX prunes embeddings, heads and routers too".to_owned());
    }
    notes.extend(job.left_out().map(|path| format!("not copied: {}", path.display())));

    let bar = Progress::bar("pruning");
    let pruned = job.write(move |done, total| bar.set(done, total))?;

    write_table(&pruned, out)?;
    let (weights, error) =
        (count(pruned.len(), "weight", "weights"), PrunedTensor::overall_error(&pruned));
    notes.push(format!(
        "wrote {}: {weights} pruned, {left_alone} left alone",
        arguments.out.display()
    ));
    notes.push(format!("overall relative error of the pruned weights: {error:.4}"));
    Ok(notes.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?)
}

fn check_output(arguments: &Arguments, model: &Checkpoint) -> Result<()> {
    let is_named_as_file =
        arguments.out.extension().is_some_and(|it| it.eq_ignore_ascii_case("safetensors"));
    match (model.is_folder(), check_kind(&arguments.out, "safetensors")) {
        (true, _) if is_named_as_file => exit_with_conflict(
            "a model's folder is pruned into a folder, so --out cannot name a .safetensors file",
        ),
        (false, Err(conflict)) => {
            exit_with_conflict(&format!("invalid value for --out: {conflict}"))
        }
        _ => {}
    }
    // The model itself may be replaced by its pruned form, but its scores may not.
    let Some(path) = &arguments.scores else { return Ok(()) };
    let files = Source::new(path).map(|scores| command::files(&scores)).unwrap_or_default();
    check_not_input(&arguments.out, files.into_iter().chain([path.clone()]))
}

fn write_table(pruned: &[PrunedTensor], out: &mut dyn Write) -> io::Result<()> {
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
