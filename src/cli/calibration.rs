//! `marlinc calibrate`: measures the rates of the cost model, and keeps them for each cluster's address.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use marlin_compiler::effort::Rates;
use marlin_compiler::{fault, units};

use crate::{Error, ErrorKind, Script};

const THIS_MACHINE: &str = "this machine";
const BEST_TIME: &str = "def best(work) {
      var least = inf
      for round in 0..5 {
        val start = now()
        assert(!is_nan(work()))
        least = min(least, now() - start)
      }
      least
    }\n";
const KERNELS: &str = "val (A, S, X) = (randn(1500, 1500), rand(20_000, 20_000, density = 0.001), randn(20_000, 256))
    val dense_flops = 2 * 1500.0^3 / best(() => sum(cache(A * A)))
    val mixed_flops = 2 * nnz(S) * X.cols / best(() => sum(cache(S * X)))
    val sparse_flops = 2 * float(nnz(S))^2 / S.rows / best(() => sum(cache(S * S)))
    val large = cache(rand(20_000, 2000))
    val bandwidth = 8 * 40e6 / best(() => sum(large))";
/// Turning strips of rows into strips of columns makes each node send all but its own share.
const NODES: &str = "param nodes: Int
    val (tiny, large) = (partition(ones(nodes, 1), nodes, 1), partition(rand(2048 * nodes, 4096), nodes, 1))
    val round_seconds = best(() => { var total = 0.0; for i in 0..20 { total += sum(tiny + i) }; total }) / 20
    val network = 8 * 2048 * 4096 * (1 - 1 / nodes) / best(() => partition(large, 1, nodes)[0, 0])";

fn file() -> Option<PathBuf> {
    Some(super::own_folder()?.join("calibration.json"))
}

fn all() -> BTreeMap<String, Rates> {
    file().and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).unwrap_or_default()
}

pub fn saved(address: Option<&str>) -> Option<Rates> {
    let is_sound = |rates: &Rates| {
        rates.flops.iter().chain([&rates.bandwidth, &rates.network, &rates.round_seconds]).all(|&rate| rate > 0.0)
    };
    let mut all = all();
    address.and_then(|address| all.remove(address)).or_else(|| all.remove(THIS_MACHINE)).filter(is_sound)
}

fn measure<const N: usize>(mut script: Script, source: &str, names: [&str; N]) -> Result<[f64; N], Error> {
    script.source = [BEST_TIME, source].concat();
    let outputs = names.into_iter().fold(script, Script::output).run()?;
    Ok(names.map(|name| outputs[name].float().unwrap_or(f64::NAN)))
}

/// The scripts carry the settings: `here` without the cluster, and `there` with it. Gives the report.
pub fn run(here: Script, there: Script, address: Option<&str>) -> Result<String, Error> {
    let (cores, nodes) = (here.cluster().cores as f64, there.cluster().nodes);
    let [dense, mixed, sparse, bandwidth] =
        measure(here, KERNELS, ["dense_flops", "mixed_flops", "sparse_flops", "bandwidth"])?.map(|rate| rate / cores);
    let mut rates = Rates { flops: [dense, mixed, sparse], bandwidth, ..Rates::USUAL };
    let [dense, mixed, sparse] = rates.flops.map(units::flops);
    let mut report = format!(
        "Each core: {dense}/s dense, {mixed}/s sparse × dense, {sparse}/s sparse × sparse, {}/s from memory\n",
        units::bytes(bandwidth)
    );
    if address.is_some() && nodes > 1 {
        [rates.round_seconds, rates.network] =
            measure(there.param("nodes", nodes as i64), NODES, ["round_seconds", "network"])?;
        report += &format!(
            "A round of tasks: {:.1} ms. Each node's network: {}/s\n",
            1e3 * rates.round_seconds,
            units::bytes(rates.network)
        );
    }
    let mut all = all();
    all.insert(address.unwrap_or(THIS_MACHINE).into(), rates);
    let saved = file()
        .ok_or_else(|| io::Error::other("there is no home folder"))
        .and_then(|file| save(&all, &file).map(|()| file));
    let file =
        saved.map_err(|error| Error::plain(ErrorKind::Script, fault!("cannot save the calibration: {error}")))?;
    Ok(format!("{report}Saved in {}\n", file.display()))
}

fn save(all: &BTreeMap<String, Rates>, file: &Path) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec_pretty(all)?)?;
    draft.persist(file).map(drop).map_err(io::Error::from)
}
