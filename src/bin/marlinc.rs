//! `marlinc` as cargo builds it. For a cluster, it hands over to the one in the Python package.

use std::process::ExitCode;

fn main() -> ExitCode {
    marlin::cli::main(std::env::args_os().collect(), None).into()
}
