//! `memcheck`: the CPU kernels' tests under valgrind.
//!
//! Unlike a sanitizer, it runs the machine code that users get, and so sees gathers and masked loads.

use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::{checks, shell};

const VALGRIND: &[&str] = &[
    "valgrind",
    "--quiet",
    "--error-exitcode=1",
    "--leak-check=no",
    // An aligned vector load that ends past its buffer is an error too.
    "--partial-loads-ok=no",
    // A stray access may be a whole tile away.
    "--redzone-size=512",
    // It runs one thread at a time, and a spinning worker would starve the others.
    "--fair-sched=yes",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the tests whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Run the short conformance suite, and no edge tests
    #[arg(long)]
    short: bool,
}

pub fn run(Arguments { filters, short }: Arguments) -> Result<()> {
    // Its absence should not take a build to show.
    shell::read(Command::new(VALGRIND[0]).arg("--version"))?;
    let mut cargo = checks::release_kernel_tests();
    cargo.arg(format!("--config=target.'cfg(all())'.runner={}", json!(VALGRIND)));
    cargo.args(["--no-fail-fast", "--", "--test-threads=1"]).args(filters);
    if short {
        cargo.env(checks::SHORT_SUITE_VARIABLE, "1").arg(checks::SKIP_EDGE_TESTS);
    }
    shell::run(&mut cargo)
}
