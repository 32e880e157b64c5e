//! The strategies as splits of m, k and n.

use super::cluster::{Cluster, Strategy};
use crate::base::diagnostic::{Fault, quoted_list};
use crate::base::facts::Constant;
use crate::fault;

/// Into how many parts m, k and n are cut.
pub type Split = [usize; 3];

/// More parts than this would only exhaust the driver.
const MOST_PARTS: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    pub strategy: Strategy,
    pub split: Split,
}

impl Choice {
    pub const LOCAL: Choice = Choice { strategy: Strategy::Local, split: [1; 3] };
}

/// What a call of `multiply` asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steering {
    pub strategy: Option<Strategy>,
    pub split: Option<Split>,
}

impl Steering {
    /// From the operands after the two matrices: a strategy's name, and the three counts if they were given.
    pub fn of(operands: &[Option<&Constant>]) -> Result<Steering, Fault> {
        let strategy = match operands[0] {
            Some(Constant::String(name)) if &**name != "auto" => Some(Strategy::named(name).ok_or_else(|| {
                let names = quoted_list(["auto"].into_iter().chain(Strategy::NAMES.map(|entry| entry.1)));
                fault!("there is no strategy `{name}`").help(format!("the strategies are {names}"))
            })?),
            _ => None,
        };
        let counts: Option<Vec<i64>> = operands[1..].iter().map(|count| (*count)?.int()).collect();
        let Some(&[mb, kb, nb]) = counts.as_deref() else { return Ok(Steering { strategy, split: None }) };
        let split = counts_of_blocks([mb, kb, nb])?;
        match strategy.filter(|&strategy| !admits(strategy, split)) {
            None => Ok(Steering { strategy, split: Some(split) }),
            Some(strategy) => {
                Err(fault!("the strategy `{}` cannot have the split ({mb}, {kb}, {nb})", strategy.name()).help(
                    "`local` is (1, 1, 1), `broadcast` (m, 1, 1) or (1, 1, n), `rmm` (m, 1, n) and `cpmm` (1, k, 1)",
                ))
            }
        }
    }
}

pub fn counts_of_blocks<const N: usize>(counts: [i64; N]) -> Result<[usize; N], Fault> {
    if let Some(count) = counts.iter().find(|&&count| count < 1) {
        return Err(fault!("a number of blocks must be 1 or more, but this is {count}"));
    }
    if counts.iter().map(|&count| count as f64).product::<f64>() > MOST_PARTS as f64 {
        return Err(fault!("that is more than {MOST_PARTS} blocks in all"));
    }
    Ok(counts.map(|count| count as usize))
}

fn admits(strategy: Strategy, [mb, kb, nb]: Split) -> bool {
    match strategy {
        Strategy::Local => mb * kb * nb == 1,
        Strategy::Broadcast => kb == 1 && mb.min(nb) == 1,
        Strategy::Rmm => kb == 1,
        Strategy::Cpmm => mb * nb == 1,
        Strategy::Crmm => true,
    }
}

/// The narrowest strategy that a split with tasks is a case of.
pub fn strategy_of(split: Split) -> Strategy {
    let narrow = [Strategy::Broadcast, Strategy::Cpmm, Strategy::Rmm];
    narrow.into_iter().find(|&strategy| admits(strategy, split)).unwrap_or(Strategy::Crmm)
}

/// The splits worth a look, for sizes m, k and n. `holders` are numbers of nodes that hold an operand.
pub fn candidates(cluster: &Cluster, strategy: Option<Strategy>, sizes: [usize; 3], holders: &[usize]) -> Vec<Split> {
    let mut splits: Vec<Split> = match (cluster.forced.split, strategy) {
        (Some(n), Some(Strategy::Broadcast)) => vec![[n, 1, 1], [1, 1, n]],
        (Some(n), Some(Strategy::Rmm)) => vec![[n, 1, n]],
        (Some(n), Some(Strategy::Cpmm)) => vec![[1, n, 1]],
        (Some(n), _) => vec![[n; 3]],
        (None, _) => {
            // A forced strategy gets the fewest parts that set it apart from the others, even on fewer nodes.
            let fewest = strategy.map_or(1, |strategy| [1, 2, 4, 2, 8][strategy as usize]);
            let parts = cluster.nodes.max(fewest);
            let filling = (1..=parts).flat_map(|mb| (1..=parts / mb).map(move |kb| [mb, kb, parts / mb / kb]));
            let staying = holders.iter().flat_map(|&count| [[count, 1, 1], [1, count, 1], [1, 1, count]]);
            let is_typical = |split: &Split| match strategy {
                Some(Strategy::Crmm) => !split.contains(&1),
                Some(strategy) => strategy_of(*split) == strategy,
                None => true,
            };
            filling.chain(staying).filter(is_typical).collect()
        }
    };
    splits.iter_mut().for_each(|split| *split = fitted(*split, sizes));
    splits.sort_unstable_by(|a, b| b.cmp(a));
    splits.dedup();
    splits
}

pub fn fitted(split: Split, sizes: [usize; 3]) -> Split {
    [0, 1, 2].map(|dimension| split[dimension].min(sizes[dimension]))
}
