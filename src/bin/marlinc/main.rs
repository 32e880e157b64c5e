//! `marlinc`: runs, checks and explains Marlin scripts.

mod arguments;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::{CommandFactory, Parser};
use marlin::{Error, ErrorKind, Param};

use arguments::{Command, CommandLine};

const INTERRUPTED: u8 = 130;
/// How long a run has after Ctrl-C to stop by itself, and so to remove a file that it was writing.
const GRACE: Duration = Duration::from_millis(700);

fn main() -> ExitCode {
    // A panic comes back as an error. Its trace is for those who work on Marlin.
    if std::env::var_os("MARLIN_TRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let Err(error) = execute(&CommandLine::parse()) else { return ExitCode::SUCCESS };
    let status = match error.kind() {
        ErrorKind::OutputClosed => return ExitCode::SUCCESS,
        ErrorKind::Cancelled => return INTERRUPTED.into(),
        ErrorKind::Usage => 2,
        ErrorKind::Script | ErrorKind::Internal => 1,
    };
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    show(std::io::stderr(), &error.render(colour));
    status.into()
}

/// A closed pipe is no error, and there is nowhere to report any other.
fn show(mut stream: impl Write, text: &str) {
    let _ = stream.write_all(text.as_bytes());
}

fn execute(CommandLine { command, settings }: &CommandLine) -> Result<(), Error> {
    match command {
        Command::Run { source, help: true } if source.file.is_none() && source.code.is_none() => {
            let mut marlinc = CommandLine::command();
            marlinc.build();
            marlinc
                .find_subcommand_mut("run")
                .into_iter()
                .for_each(|run| show(std::io::stdout(), &run.render_help().to_string()));
        }
        Command::Run { source, help: true } => {
            let file = source.file.as_deref().filter(|_| source.code.is_none()).unwrap_or("-e CODE");
            show(std::io::stdout(), &params_help(file, &source.script()?.declared_params()?));
        }
        Command::Run { source, .. } => {
            let outputs = settings.apply(source.script()?).cancel_on(interrupt_flag()).run()?;
            show(std::io::stderr(), &outputs.stats.unwrap_or_default());
        }
        Command::Check(source) => settings.apply(source.script()?).check()?,
        Command::Explain { source, format } => {
            show(std::io::stdout(), &settings.apply(source.script()?).explain((*format).into())?)
        }
    }
    Ok(())
}

fn interrupt_flag() -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    let shared = flag.clone();
    // Without a handler, Ctrl-C still ends the process.
    let _ = ctrlc::set_handler(move || {
        shared.store(true, Ordering::Relaxed);
        std::thread::sleep(GRACE);
        std::process::exit(INTERRUPTED.into());
    });
    flag
}

fn params_help(file: &str, params: &[Param]) -> String {
    if params.is_empty() {
        return format!("Usage: marlinc run {file}\n\nThis script has no params.\n");
    }
    let describe = |param: &Param| {
        let ty = param.type_name.as_ref().map_or(String::new(), |name| format!(": {name}"));
        let default = param.default.as_ref().map_or(" (required)".into(), |default| format!(" = {default}"));
        param.doc.lines().fold(format!("  {}{ty}{default}\n", param.name), |text, line| format!("{text}      {line}\n"))
    };
    format!(
        "Usage: marlinc run {file} [NAME=VALUE ...]\n\nParams:\n{}",
        params.iter().map(describe).collect::<String>()
    )
}
