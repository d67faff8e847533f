//! `memcheck`: the CPU kernels' tests under AddressSanitizer.

use anyhow::Result;

use crate::{checks, shell};

/// Some tests ask for more memory than there is, and a stray access may be a whole tile away.
const SANITIZER_OPTIONS: &str = "allocator_may_return_null=1:detect_leaks=0:redzone=256";

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the tests whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Run the short conformance suite in place of the full one
    #[arg(long)]
    short: bool,
}

pub fn run(Arguments { filters, short }: Arguments) -> Result<()> {
    let mut cargo = shell::cargo();
    cargo.current_dir(shell::root());
    cargo.args(["test", "--package=sparse-conformance", "--package=sparse-cpu"]);
    // Naming a target keeps the flags from build scripts and macros.
    cargo.args(["--target=host-tuple", "--target-dir"]).arg(shell::target_dir().join("memcheck"));
    // Sanitizers are unstable, but the pinned toolchain ships their run-time libraries.
    cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", "-Zsanitizer=address");
    cargo.env("ASAN_OPTIONS", SANITIZER_OPTIONS);
    if short {
        cargo.env(checks::SHORT_SUITE_VARIABLE, "1");
    }
    shell::run(checks::on_release_kernels(&mut cargo).args(["--no-fail-fast", "--"]).args(filters))
}
