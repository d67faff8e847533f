//! Development commands.

mod machine_code;
mod pip;
#[expect(dead_code)]
mod shell;
mod toolkit;

use std::path::PathBuf;

use clap::Parser;

use crate::toolkit::Toolkit;

/// Development commands. Whatever they install goes under target/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compile the CUDA kernels, print what each uses, and check their machine code
    BuildKernels {
        /// Where to write the fatbins [default: target/kernels]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::BuildKernels { out } => {
            let out = out.unwrap_or_else(|| shell::target_dir().join("kernels"));
            machine_code::build_and_check(&Toolkit::set_up()?, &out)
        }
    }
}
