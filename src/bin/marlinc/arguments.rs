//! The command line.

use std::io::Read;
use std::num::NonZeroUsize;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use marlin::{Backend, ExplainFormat, Script};

/// More threads than this only exhaust the system.
const MOST_THREADS: u64 = 4096;

/// Compiles and runs scripts in Marlin, a linear-algebra language.
#[derive(Parser)]
#[command(name = "marlinc", version, arg_required_else_help = true)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile a script and run it
    #[command(disable_help_flag = true)]
    Run {
        #[command(flatten)]
        source: Source,
        /// Show this help, or after FILE the script's params
        #[arg(short, long)]
        help: bool,
    },
    /// Report every error that can be found without running
    Check(Source),
    /// Show the optimized plan without running
    Explain {
        #[command(flatten)]
        source: Source,
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
    },
}

#[derive(Args)]
pub struct Source {
    /// The script, or - for standard input
    pub file: Option<String>,
    /// Values for the script's params; a Matrix is given as a file's path
    #[arg(value_name = "NAME=VALUE")]
    params: Vec<String>,
    /// The script itself, in place of FILE
    #[arg(short = 'e', value_name = "CODE", allow_hyphen_values = true)]
    pub code: Option<String>,
}

#[derive(Args)]
pub struct Settings {
    /// How many threads to use [default: the cores that this process may use]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MOST_THREADS))]
    threads: Option<u64>,
    /// The seed of the random numbers
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// After the run, show time, GFLOP/s and memory by source line, on standard error
    #[arg(long, global = true)]
    stats: bool,
    /// Run every operator as written: no rewrites and no fusion
    #[arg(long, global = true)]
    no_optimize: bool,
    /// The library for dense products [default: openblas if it is built in, else faer]
    #[arg(long, global = true, value_enum)]
    blas: Option<Blas>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Dot,
    Json,
}

impl From<Format> for ExplainFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => ExplainFormat::Text,
            Format::Dot => ExplainFormat::Dot,
            Format::Json => ExplainFormat::Json,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Blas {
    Faer,
    Openblas,
}

/// Ends the process with status 2.
fn refuse(message: &str) -> ! {
    CommandLine::command().error(ErrorKind::InvalidValue, message).exit()
}

impl Source {
    pub fn script(&self) -> Result<Script, marlin::Error> {
        let (script, first_param) = match (&self.code, self.file.as_deref()) {
            (Some(code), first_param) => (Script::new(code).named("<code>"), first_param),
            (None, Some("-")) => {
                let mut bytes = Vec::new();
                std::io::stdin()
                    .read_to_end(&mut bytes)
                    .unwrap_or_else(|error| refuse(&format!("cannot read standard input: {error}")));
                (Script::from_bytes(&bytes)?.named("<stdin>"), None)
            }
            (None, Some(file)) => (Script::from_file(file)?, None),
            (None, None) => refuse("give a script: a FILE, `-` for standard input, or `-e CODE`"),
        };
        Ok(first_param.into_iter().chain(self.params.iter().map(String::as_str)).fold(script, |script, param| {
            match param.split_once('=') {
                Some((name, text)) => script.param_text(name, text),
                None => {
                    refuse(&format!("`{param}` is not of the form NAME=VALUE, which is how a script's params are set"))
                }
            }
        }))
    }
}

impl Settings {
    pub fn apply(&self, script: Script) -> Script {
        let backend = match self.blas {
            None => Backend::default(),
            Some(Blas::Faer) => Backend::Faer,
            #[cfg(feature = "openblas")]
            Some(Blas::Openblas) => Backend::OpenBlas,
            #[cfg(not(feature = "openblas"))]
            Some(Blas::Openblas) => {
                refuse("this marlinc was built without OpenBLAS; build it with `--features openblas`")
            }
        };
        let script = script.seed(self.seed).stats(self.stats).optimize(!self.no_optimize).backend(backend);
        self.threads.and_then(|threads| NonZeroUsize::new(threads as usize)).into_iter().fold(script, Script::threads)
    }
}
