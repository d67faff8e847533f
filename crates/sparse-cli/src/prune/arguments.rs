//! The options of `sparse prune`.

use std::path::PathBuf;

use anyhow::Result;
use clap::error::ErrorKind;
use regex_lite::Regex;
use sparse_dispatch::Format;
use sparse_io::{Checkpoint, InputAxis, Pattern, PruneOptions};

const EXAMPLES: &str = "\
Without --scores, weights are ranked by magnitude, which suits timing the kernels but not using the
model: at 2:4 it took SmolLM2-135M's perplexity from 8 to 774, where scores gave 31. docs/pruning.md
shows how to make scores, and what each choice costs.

Examples:
  sparse prune MODEL --pattern unstructured --density 0.7 --scores scores.safetensors --out PRUNED
  sparse prune MODEL --pattern 2:4 --scores scores.safetensors --out PRUNED
  sparse prune model.safetensors --pattern 2:4 --include mlp --out pruned.safetensors";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A model's folder, sharded or not, or one .safetensors file
    #[arg(value_name = "MODEL")]
    pub model: PathBuf,
    /// Keep the best 2 of every 4 inputs' weights, the best single weights, or the best B x B blocks
    #[arg(long, value_name = "2:4|unstructured|bsr:B", value_parser = parse_pattern)]
    pattern: Format,
    /// With unstructured or bsr:B, the share of each weight to keep, from 0 to 1
    #[arg(long, value_name = "D", value_parser = parse_density, allow_negative_numbers = true)]
    density: Option<f64>,
    /// Keep the highest of these scores: a .safetensors file with the weights' names and shapes
    #[arg(long, value_name = "FILE")]
    pub scores: Option<PathBuf>,
    /// Prune only the linear layers whose weights' names contain a match [default: all of them]
    #[arg(long, value_name = "REGEX")]
    include: Option<Regex>,
    /// Also prune the embeddings, output heads and routers whose names contain a match
    #[arg(long, value_name = "REGEX")]
    force: Option<Regex>,
    /// Where nothing else tells, the axis of a weight that its inputs run along: 0 for GPT-2's
    /// Conv1D, 1 for Linear
    #[arg(long, value_name = "0|1", value_parser = parse_axis)]
    input_axis: Option<InputAxis>,
    /// With 2:4, store only the kept values and a bitmask. Other loaders refuse this form
    #[arg(long)]
    compressed: bool,
    /// A new folder for a folder, or a .safetensors file for a file, which may be MODEL itself
    #[arg(long, value_name = "OUT")]
    pub out: PathBuf,
}

fn parse_pattern(text: &str) -> Result<Format, &'static str> {
    if text.eq_ignore_ascii_case("unstructured") {
        return Ok(Format::Bsr(1));
    }
    let format =
        text.parse().ok().filter(|format| matches!(format, Format::TwoFour | Format::Bsr(_)));
    format
        .ok_or("the choices are 2:4, and bsr:B with a block size such as bsr:16, and unstructured")
}

fn parse_density(text: &str) -> Result<f64, &'static str> {
    let density = text.parse().ok().filter(|density| (0.0..=1.0).contains(density));
    density.ok_or("expected a number from 0 to 1, such as 0.25 to keep 25%")
}

fn parse_axis(text: &str) -> Result<InputAxis, &'static str> {
    match text {
        "0" => Ok(InputAxis::First),
        "1" => Ok(InputAxis::Last),
        _ => Err("expected 0 if weights are inputs x outputs, or 1 if they are outputs x inputs"),
    }
}

/// Ends the command, for options that do not go together.
pub fn exit_with_conflict(conflict: &str) -> ! {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{conflict}\n")).exit()
}

impl Arguments {
    fn pattern(&self) -> Pattern {
        exit_with_conflict(match (self.pattern, self.density, self.compressed) {
            (Format::Bsr(block_size), Some(density), false) => {
                return Pattern::Blocks { block_size, density };
            }
            (Format::Bsr(1), _, true) => "--compressed holds only 2:4",
            (Format::Bsr(1), None, _) => {
                "unstructured needs --density, the share of weights to keep"
            }
            (Format::Bsr(_), _, true) => "--compressed is a form of 2:4, so it cannot hold blocks",
            (Format::Bsr(_), None, _) => "bsr:B needs --density, the share of blocks to keep",
            (_, None | Some(0.5), false) => return Pattern::TwoFour,
            (_, None | Some(0.5), true) => return Pattern::TwoFourBitmask,
            (_, Some(_), _) => {
                "2:4 keeps half of the weights; --density is for bsr:B and unstructured"
            }
        })
    }

    pub fn options(&self) -> Result<PruneOptions<'_>> {
        let mut options = PruneOptions::new(self.pattern())
            .include(|name| self.include.as_ref().is_none_or(|include| include.is_match(name)))
            .force(|name| self.force.as_ref().is_some_and(|force| force.is_match(name)));
        if let Some(axis) = self.input_axis {
            options = options.input_axis(axis);
        }
        if let Some(path) = &self.scores {
            options = options.scores(Checkpoint::open(path)?);
        }
        Ok(options)
    }
}
