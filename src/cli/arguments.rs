//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

use super::cluster::{ClusterRequest, parse_address, private_nodes};
use super::executable;
use crate::units::{parse_seconds, parse_size, parse_speed};
use crate::{Backend, ExplainFormat, Machines, PushKind, Script, Strategy};

/// Compiles and runs scripts in Marlin, a linear-algebra language. Without a command, starts the REPL.
#[derive(Parser)]
#[command(name = "marlinc", version)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub settings: Settings,
}

impl CommandLine {
    pub fn needs_cluster(&self) -> bool {
        match self.command {
            Some(Command::Run { help, .. }) => !help && self.settings.cluster.is_some(),
            Some(Command::Explain { .. }) => {
                self.settings.cluster.is_some() && self.settings.private_machines().is_none()
            }
            None | Some(Command::Repl | Command::Calibrate) => self.settings.cluster.is_some(),
            Some(_) => false,
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile a script and run it
    #[command(disable_help_flag = true)]
    Run {
        #[command(flatten)]
        source: Source,
        /// Save the run in this folder at intervals, and resume from there
        #[arg(long, value_name = "DIR")]
        checkpoint: Option<PathBuf>,
        /// Save this often, whatever it costs [default: every 2 seconds, or as seldom as keeps saving under 5%]
        #[arg(long, value_name = "SECONDS", requires = "checkpoint", value_parser = parse_seconds)]
        checkpoint_every: Option<std::time::Duration>,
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
        /// Plan for a cluster of this many nodes, which need not exist
        #[arg(long, value_name = "N", conflicts_with = "cluster", value_parser = clap::value_parser!(u64).range(1..=crate::script::MOST_NODES as u64))]
        nodes: Option<u64>,
        /// The cores of each of those nodes [default: this machine's]
        #[arg(long, value_name = "N", requires = "nodes")]
        cores: Option<NonZeroUsize>,
        /// The speed of their network, as 1Gbit [default: 10Gbit]
        #[arg(long, value_name = "SPEED", requires = "nodes", value_parser = parse_speed)]
        network: Option<f64>,
    },
    /// Make one executable that holds a script, its imports and the runtime
    Build {
        file: PathBuf,
        /// The executable's name
        #[arg(short, long, value_name = "NAME")]
        output: PathBuf,
    },
    /// Run code as you type it
    Repl,
    /// Serve an editor as a language server, on standard input and output
    Lsp {
        /// Changes nothing; some editors always pass it
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Measure this machine, or with --cluster its nodes and network, for the cost model
    Calibrate,
    /// Work with the folder of a saved run
    #[command(subcommand)]
    Checkpoint(CheckpointCommand),
    /// Print a script that completes marlinc's commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum CheckpointCommand {
    /// Write each of its values as .npy or .npz, whichever release has saved it
    Export {
        /// The folder that --checkpoint named, which stays as it is
        dir: PathBuf,
        /// A new or empty folder for the files
        #[arg(short, long, value_name = "FOLDER")]
        output: PathBuf,
    },
}

#[derive(Args)]
pub struct Source {
    /// The script, or - for standard input
    #[arg(value_hint = clap::ValueHint::FilePath)]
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
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=crate::script::MOST_THREADS as u64))]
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
    /// What computes dense products [default: openblas if it is built in, else marlin]
    #[arg(long, global = true, value_enum)]
    blas: Option<Blas>,
    /// The memory for each machine, as 4GB [default: most of what the machine or container allows]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Run on a Ray cluster: auto, HOST:PORT, or local:N for N private nodes on this machine
    #[arg(long, global = true, value_name = "ADDRESS", value_parser = parse_address)]
    cluster: Option<String>,
    /// Where to spill and to save loop state, in a subfolder for each run; it must exist, and all nodes must see it
    #[arg(long, global = true, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Cut every matrix, however small, into up to N blocks a side
    #[arg(long, global = true, value_name = "N")]
    split: Option<NonZeroUsize>,
    /// Force one strategy on every product
    #[arg(long, global = true, value_name = "STRATEGY")]
    #[arg(value_parser = PossibleValuesParser::new(Strategy::NAMES.map(|entry| entry.1)).try_map(|name| Strategy::named(&name).ok_or("")))]
    multiply: Option<Strategy>,
    /// Force one kind of loop on every push
    #[arg(long, global = true, value_name = "KIND")]
    #[arg(value_parser = PossibleValuesParser::new(PushKind::NAMES.map(|entry| entry.1)).try_map(|name| PushKind::named(&name).ok_or("")))]
    push: Option<PushKind>,
    /// How many vertices each thread of an edge loop has its own copy of [default: as the cache allows]
    #[arg(long, global = true, value_name = "N")]
    hubs: Option<usize>,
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
    Marlin,
    Faer,
    Openblas,
}

/// Ends the process with status 2.
fn refuse(message: &str) -> ! {
    CommandLine::command().error(ErrorKind::InvalidValue, message).exit()
}

impl Source {
    pub fn script(&self) -> Result<Script, crate::Error> {
        let (script, first_param) = match (&self.code, self.file.as_deref()) {
            (Some(code), first_param) => (Script::new(code).named("<code>"), first_param),
            (None, Some("-")) => (Script::from_reader(std::io::stdin())?.named("<stdin>"), None),
            (None, Some(file)) => (executable::script_in(file.as_ref())?, None),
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
            Some(Blas::Marlin) => Backend::Marlin,
            Some(Blas::Faer) => Backend::Faer,
            #[cfg(feature = "openblas")]
            Some(Blas::Openblas) => Backend::OpenBlas,
            #[cfg(not(feature = "openblas"))]
            Some(Blas::Openblas) => {
                refuse("this marlinc was built without OpenBLAS; build it with `--features openblas`")
            }
        };
        let script = script.seed(self.seed).stats(self.stats).optimize(!self.no_optimize).backend(backend);
        let script = self.scratch.iter().fold(script, Script::scratch);
        let script = super::calibration::saved(self.cluster.as_deref()).into_iter().fold(script, Script::rates);
        let script = self.memory.into_iter().fold(script, Script::memory);
        let script = self.push.into_iter().fold(script, Script::push);
        let script = self.hubs.into_iter().fold(script, Script::hubs);
        let script = self.split.into_iter().fold(script, Script::split);
        let script = self.multiply.into_iter().fold(script, Script::multiply);
        self.threads.and_then(|threads| NonZeroUsize::new(threads as usize)).into_iter().fold(script, Script::threads)
    }

    pub fn cluster(&self) -> Option<ClusterRequest<'_>> {
        let (scratch, threads) = (self.scratch.as_deref(), self.threads.map(|threads| threads as usize));
        self.cluster.as_deref().map(|address| ClusterRequest { address, scratch, threads, memory: self.memory })
    }

    /// What `local:N` would start, which `explain` need not wait for.
    pub fn private_machines(&self) -> Option<Machines> {
        let nodes = NonZeroUsize::new(private_nodes(self.cluster.as_deref()?)?)?;
        let threads = self
            .threads
            .map(|threads| threads as usize)
            .or(std::thread::available_parallelism().ok().map(NonZeroUsize::get));
        Some(Machines { nodes, cores: NonZeroUsize::new((threads.unwrap_or(1) / nodes).max(1)), network: None })
    }
}
