//! `marlinc`: runs, checks, explains and builds Marlin scripts.

mod arguments;
mod calibration;
mod cluster;
mod executable;
mod interrupt;
mod lsp;
mod progress;
mod repl;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser};
use marlin_compiler::fault;
use marlin_runtime::{Runtime, Settings};

use crate::{Error, ErrorKind, Machines, Param, Script};
use arguments::{CheckpointCommand, Command, CommandLine};
pub use cluster::{ClusterRequest, Connect, parse_address, private_nodes};

/// A panic comes back as an error. Its trace is for those who work on Marlin.
pub fn silence_panics() {
    if std::env::var_os("MARLIN_TRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

/// Gives the status. Without `connect`, a command that needs a cluster is handed over to the Python package.
pub fn main(mut arguments: Vec<OsString>, connect: Option<Connect>) -> u8 {
    silence_panics();
    let own_file = std::env::current_exe().ok().filter(|file| executable::holds_a_script(file));
    let built_name = own_file.and_then(|file| {
        arguments.splice(1..1, ["run".into(), file.into()]);
        arguments.first().map(|name| name.display().to_string())
    });
    let line = CommandLine::parse_from(&arguments);
    let outcome = match connect {
        None if line.needs_cluster() => cluster::hand_over(&arguments),
        _ => execute(&line, built_name, connect),
    };
    outcome.unwrap_or_else(|error| report(&error))
}

/// Where the history and the calibration are kept.
fn own_folder() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("marlin"))
}

fn has_colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn report(error: &Error) -> u8 {
    let status = match error.kind() {
        ErrorKind::OutputClosed => return 0,
        ErrorKind::Cancelled => return interrupt::STATUS,
        ErrorKind::Usage => 2,
        ErrorKind::Script | ErrorKind::Internal => 1,
    };
    show(std::io::stderr(), &error.render(has_colour()));
    status
}

/// A closed pipe is no error, and there is nowhere to report any other.
fn show(mut stream: impl Write, text: &str) {
    let _ = stream.write_all(text.as_bytes());
}

/// `built_name` is how an executable from `build` was called.
fn execute(
    line @ CommandLine { command, settings }: &CommandLine,
    built_name: Option<String>,
    connect: Option<Connect>,
) -> Result<u8, Error> {
    let on_cluster = |script: Script| match connect.zip(settings.cluster()).filter(|_| line.needs_cluster()) {
        Some((connect, request)) => connect(&request).map(|engine| {
            // The nodes are removed only if this function returns. The REPL sees to that input by input.
            if !matches!(command, None | Some(Command::Repl)) {
                interrupt::hold();
            }
            script.engine(engine)
        }),
        None => Ok(script),
    };
    match command.as_ref().unwrap_or(&Command::Repl) {
        Command::Repl => return repl::run(on_cluster(settings.apply(Script::new("")))?),
        Command::Build { .. } if connect.is_some() => {
            let fault =
                fault!("the marlinc of the Python package cannot `build`, since it does not run without Python");
            return Err(Error::plain(
                ErrorKind::Script,
                fault.help("use the one from `cargo install --locked --path .`"),
            ));
        }
        Command::Build { file, output } => {
            let (script, output) = (Script::from_file(file)?, output.clone());
            interrupt::stoppable(move |cancel| executable::build(&script, &output, &cancel))?
        }
        &Command::Completions { shell } => {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "marlinc", &mut text);
            show(std::io::stdout(), &String::from_utf8_lossy(&text));
        }
        Command::Run { source, help: true, .. } if source.file.is_none() && source.code.is_none() => {
            let mut marlinc = CommandLine::command();
            marlinc.build();
            marlinc
                .find_subcommand_mut("run")
                .into_iter()
                .for_each(|run| show(std::io::stdout(), &run.render_help().to_string()));
        }
        Command::Run { source, help: true, .. } => {
            let file = source.file.as_deref().filter(|_| source.code.is_none()).unwrap_or("-e CODE");
            let call = built_name.clone().unwrap_or(format!("marlinc run {file}"));
            show(std::io::stdout(), &params_help(&call, &source.script()?.declared_params()?));
            if built_name.is_some() {
                let mut options =
                    arguments::Settings::augment_args(clap::Command::new("")).help_template("\nOptions:\n{options}");
                show(std::io::stdout(), &format!("\n{}", options.render_help()));
            }
        }
        Command::Run { source, checkpoint, checkpoint_every, .. } => {
            let saving = |script: Script, folder| script.checkpoint(folder, *checkpoint_every);
            let script = checkpoint.iter().cloned().fold(settings.apply(source.script()?), saving);
            if line.needs_cluster() {
                script.check_with_params()?;
            }
            let outputs = progress::showing(on_cluster(script)?, |script, printed| script.run_printing_to(printed))?;
            show(std::io::stderr(), &outputs.stats.unwrap_or_default());
        }
        Command::Calibrate => {
            let [here, there] = [(); 2].map(|()| settings.apply(Script::new("")));
            let (there, address) = (on_cluster(there)?, settings.cluster().map(|request| request.address.to_string()));
            let report = interrupt::stoppable(move |flag| {
                calibration::run(here.cancelled_by(flag.clone()), there.cancelled_by(flag), address.as_deref())
            })?;
            show(std::io::stdout(), &report);
        }
        Command::Checkpoint(CheckpointCommand::Export { dir, output }) => {
            let (dir, output) = (dir.clone(), output.clone());
            interrupt::stoppable(move |cancel| {
                let listing = Runtime::new(Settings { cancel, ..Settings::default() }).export_checkpoint(&dir, &output);
                listing
                    .map(|listing| show(std::io::stdout(), &listing))
                    .map_err(|fault| Error::plain(ErrorKind::Script, fault))
            })?
        }
        Command::Lsp { .. } => return lsp::run(),
        Command::Check(source) => settings.apply(source.script()?).check()?,
        &Command::Explain { ref source, format, nodes, cores, network } => {
            let imagined = nodes.and_then(|nodes| NonZeroUsize::new(nodes as usize)).map(|nodes| Machines {
                nodes,
                cores,
                network,
            });
            let script = on_cluster(settings.apply(source.script()?))?;
            let script = imagined.or(settings.private_machines()).into_iter().fold(script, Script::planned_for);
            interrupt::stoppable(move |_| script.explain(format.into()).map(|plan| show(std::io::stdout(), &plan)))?
        }
    }
    Ok(0)
}

fn params_help(call: &str, params: &[Param]) -> String {
    if params.is_empty() {
        return format!("Usage: {call}\n\nThis script has no params.\n");
    }
    let describe = |param: &Param| {
        let ty = param.type_name.as_ref().map_or(String::new(), |name| format!(": {name}"));
        let default = param.default.as_ref().map_or(" (required)".into(), |default| format!(" = {default}"));
        param.doc.lines().fold(format!("  {}{ty}{default}\n", param.name), |text, line| format!("{text}      {line}\n"))
    };
    format!("Usage: {call} [NAME=VALUE ...]\n\nParams:\n{}", params.iter().map(describe).collect::<String>())
}
