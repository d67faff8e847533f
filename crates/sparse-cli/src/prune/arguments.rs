//! The options of `sparse prune`.

use std::path::PathBuf;

use clap::error::ErrorKind;
use regex_lite::Regex;
use sparse_dispatch::Format;
use sparse_io::Pattern;

const EXAMPLES: &str = "\
Pruning by magnitude alone costs accuracy: check the model afterwards, and expect to fine-tune it.

Examples:
  sparse prune model.safetensors --pattern 2:4 --include 'mlp|attn' --out pruned.safetensors
  sparse prune model.safetensors --pattern 2:4 --include _proj --compressed --out small.safetensors
  sparse prune model.safetensors --pattern bsr:16 --density 0.25 --out blocks.safetensors";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The checkpoint to prune
    #[arg(value_name = "MODEL.safetensors")]
    pub model: PathBuf,
    /// Keep the 2 largest of every 4 weights in a row, or the B x B blocks of the largest norm
    #[arg(long, value_name = "2:4|bsr:B", value_parser = parse_pattern)]
    pattern: Format,
    /// With bsr:B, the share of each weight's blocks to keep, from 0 to 1
    #[arg(long, value_name = "D", value_parser = parse_density, allow_negative_numbers = true)]
    density: Option<f64>,
    /// Prune only weights whose names contain a match [default: all, embeddings too]
    #[arg(long, value_name = "REGEX")]
    include: Option<Regex>,
    /// With 2:4, write the bitmask form of compressed-tensors instead of zeros
    #[arg(long)]
    compressed: bool,
    /// Write the pruned checkpoint here; it may be MODEL itself
    #[arg(long, value_name = "OUT.safetensors", value_parser = crate::output::named("safetensors"))]
    pub out: PathBuf,
}

fn parse_pattern(text: &str) -> Result<Format, &'static str> {
    let format =
        text.parse().ok().filter(|format| matches!(format, Format::TwoFour | Format::Bsr(_)));
    format.ok_or("the choices are 2:4, and bsr:B with a block size such as bsr:16")
}

fn parse_density(text: &str) -> Result<f64, &'static str> {
    let density = text.parse().ok().filter(|density| (0.0..=1.0).contains(density));
    density.ok_or("expected a number from 0 to 1, such as 0.25 to keep 25%")
}

impl Arguments {
    /// Fails if the options do not go together.
    pub fn pattern(&self) -> Result<Pattern, clap::Error> {
        let conflict = match (self.pattern, self.density, self.compressed) {
            (Format::Bsr(block_size), Some(density), false) => {
                return Ok(Pattern::Blocks { block_size, density });
            }
            (Format::Bsr(_), _, true) => "--compressed is a form of 2:4, so it cannot hold blocks",
            (Format::Bsr(_), None, _) => "bsr:B needs --density, the share of blocks to keep",
            (_, None | Some(0.5), false) => return Ok(Pattern::TwoFour),
            (_, None | Some(0.5), true) => return Ok(Pattern::TwoFourBitmask),
            (_, Some(_), _) => "2:4 always keeps half of the weights; --density is for bsr:B",
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, format!("{conflict}\n")))
    }

    pub fn includes(&self, name: &str) -> bool {
        self.include.as_ref().is_none_or(|include| include.is_match(name))
    }
}
