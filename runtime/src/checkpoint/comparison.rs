//! Whether a checkpoint belongs to this run, and if not, what differs.

use std::collections::{BTreeMap, BTreeSet};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use marlin_compiler::program::Fingerprint;

use super::format2::Identity;

type Texts = BTreeMap<String, String>;

fn differences<'a>(then: &'a Texts, now: &'a Texts) -> impl Iterator<Item = (&'a str, [Option<&'a String>; 2])> {
    let names: BTreeSet<&String> = then.keys().chain(now.keys()).collect();
    names.into_iter().map(|name| (&**name, [then.get(name), now.get(name)])).filter(|(_, [then, now])| then != now)
}

impl Identity {
    /// What keeps the run that is this one, with these statements, from going on where another has stopped.
    pub fn conflict_with(&self, saved: &Identity, statements: &[Fingerprint]) -> Option<Fault> {
        let mut hashes = saved.script.iter();
        if let Some(changed) = statements.iter().find(|statement| hashes.next() != Some(&statement.hash)) {
            return Some(fault!("the script has changed since it was saved, at {}", changed.position));
        }
        if hashes.next().is_some() {
            return Some(fault!("the script has lost statements at its end since it was saved"));
        }
        if let Some((name, values)) = differences(&saved.params, &self.params).next() {
            let [then, now] = values.map(|value| value.map_or("not given".into(), |text| format!("`{text}`")));
            return Some(fault!("the param `{name}` was {then} when it was saved, and is {now} now"));
        }
        (saved.seed != self.seed).then(|| fault!("it was saved with `--seed {}`", saved.seed)).or_else(|| {
            (saved.generator != self.generator).then(|| fault!("it was saved by a release with other random numbers"))
        })
    }

    pub fn other_settings_than(&self, saved: &Identity) -> Option<Fault> {
        let described = |(name, values): (&str, [Option<&String>; 2])| {
            let [then, now] = values.map(|value| value.map_or("none", String::as_str));
            format!("{name}: {then}, now {now}")
        };
        let others: Vec<String> = differences(&saved.settings, &self.settings).map(described).collect();
        let others = (!others.is_empty()).then(|| others.join("; "))?;
        Some(fault!("the run resumes with other settings, so rounding may differ ({others})"))
    }
}
