//! Getting to a Ray cluster, which only the Python package can talk to.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use marlin_compiler::fault;
use marlin_runtime::blocks::Engine;

use crate::{Error, ErrorKind};

pub struct ClusterRequest<'a> {
    pub address: &'a str,
    pub scratch: Option<&'a Path>,
    pub threads: Option<usize>,
    pub memory: Option<u64>,
}

/// Starts or joins a cluster. Whoever supplies it also ends that cluster, once the command has returned.
pub type Connect<'a> = &'a dyn Fn(&ClusterRequest) -> Result<Arc<dyn Engine>, Error>;

/// The N of `local:N`.
pub fn private_nodes(address: &str) -> Option<usize> {
    address.strip_prefix("local:")?.parse().ok().filter(|&nodes| nodes > 0)
}

pub fn parse_address(address: &str) -> Result<String, String> {
    let is_host = address.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && host != "local" && !host.contains('/') && port.parse::<u16>().is_ok()
    });
    if address == "auto" || is_host || private_nodes(address).is_some() {
        return Ok(address.into());
    }
    Err("give `local:N` for N nodes on this machine, or `auto` or `host:port` for a running cluster".into())
}

/// Runs the same command line in the Python package, and gives its status.
pub fn hand_over(arguments: &[OsString]) -> Result<u8, Error> {
    let python = std::env::var_os("MARLIN_PYTHON").unwrap_or("python3".into());
    // `-P` keeps a `marlin.py` in the working directory from standing in for the package.
    let mut probe = Command::new(&python);
    probe.args(["-P", "-c", "import marlin._native"]).stdin(Stdio::null()).stderr(Stdio::null());
    if !probe.status().is_ok_and(|status| status.success()) {
        let advice = fault!(
            "`--cluster` needs Marlin's Python package: run `pip install '.[cluster]'` in Marlin's source folder"
        );
        return Err(Error::plain(ErrorKind::Script, advice));
    }
    let mut command = Command::new(&python);
    command.args(["-P", "-m", "marlin"]).args(&arguments[1..]);
    #[cfg(unix)]
    let status: std::io::Result<std::process::ExitStatus> = Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    let status = command.status();
    let status =
        status.map_err(|error| Error::plain(ErrorKind::Script, fault!("cannot run {}: {error}", python.display())))?;
    Ok(status.code().map_or(1, |code| code as u8))
}
