//! Replaces a folder with a matrix's parts, so that a reader finds all the old ones or all the new ones.

use std::path::Path;
use std::{fs, io};

use marlin_compiler::fault;

use super::Plan;
use crate::base::{Context, Draft, Result};
use crate::formats::input::io_fault;
use crate::formats::links::Target;
use crate::formats::manifest::{self, Manifest, mark_of};
use crate::formats::{self, FORMATS, RowLabels, Strips};
use crate::storage::{self, Object, Receipt, Uploads};
use crate::value::Value;

/// Writes the parts into a folder. On S3 it is given their mark and their uploads.
type Fill<'a> = &'a dyn Fn(&Path, Option<(&str, &Uploads)>) -> Result<Vec<Receipt>>;

/// The format is the one given, or that of the folder's own ending, or else NumPy's or SciPy's.
pub fn write_folder(context: &Context, args: &[Value], labels: Option<&RowLabels>, strips: &dyn Strips) -> Result<()> {
    let given = storage::absolute(args[0].text().as_ref()).map_err(io_fault)?;
    let (own, packed) = formats::ending_of(&given);
    let own = Some(own.as_str()).filter(|ending| FORMATS.iter().any(|format| format.0 == *ending));
    let format = args[2].given().map(Value::text).or(own).unwrap_or(if strips.shape().sparse { "npz" } else { "npy" });
    let ending = &format!("{format}{packed}");
    let fill: Fill =
        &|path, uploads| strips.write_in_parts(context, &Plan::Folder { path, ending, args, labels, uploads });
    if storage::is_remote(&given) {
        replace_objects(context, &given, fill)
    } else {
        replace_files(context, &given, fill)
    }
}

fn expect_only_parts(names: &[String], is_part: impl Fn(&str) -> bool) -> Result<()> {
    names.iter().find(|name| !is_part(name)).map_or(Ok(()), |other| {
        Err(fault!("the folder holds {other}, which would be lost")
            .help("a path that ends in `/` replaces the whole folder with the matrix's parts"))
    })
}

/// The parts stay unseen until all have been sent, so that other programs too see the old ones until the last moment.
fn replace_objects(context: &Context, folder: &Path, fill: Fill) -> Result<()> {
    let own = Object::at(folder).and_then(|own| if own.is_bucket() { Ok(None) } else { own.stamp() });
    match own {
        Ok(Some(stamp)) if stamp.length > 0 => {
            return Err(fault!("an object has that name, and would hide the folder"));
        }
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(io_fault(error)),
        _ => {}
    }
    // Whoever has written the parts in this listing can commit them only before this run does.
    let (old, mut others) = (Manifest::of(folder).map_err(io_fault)?, storage::names_in(folder).map_err(io_fault)?);
    others.retain(|name| name != manifest::NAME && !name.starts_with(".marlin-"));
    expect_only_parts(&others, |name| mark_of(name).is_some())?;
    let (mark, uploads) = (storage::fresh_name(), Uploads::new(context.cancel).map_err(io_fault)?);
    let receipts = fill(folder, Some((&mark, &uploads)))?;
    context.check_cancelled()?;

    let commit =
        |own: &str, parts, old| Manifest { mark: own.into(), parts, writer: mark.clone() }.replace(folder, old);
    let raced = || fault!("another run has written the folder meanwhile");
    let old = match old {
        Some((_, stamp)) => stamp,
        // Without a manifest, readers would take each new part as it appears.
        None => {
            let own = others.first().and_then(|name| mark_of(name)).unwrap_or_default();
            let count = others.iter().filter(|name| mark_of(name) == Some(own)).count();
            commit(own, count, None).map_err(io_fault)?.ok_or_else(raced)?
        }
    };
    let count = receipts.len();
    let outcome = match uploads.complete(receipts) {
        Ok(()) => commit(&mark, count, Some(&old)).map_err(io_fault)?.map(drop).ok_or_else(raced),
        Err(error) => Err(io_fault(error)),
    };
    if outcome.is_err() {
        others = storage::names_in(folder).unwrap_or_default();
        others.retain(|name| mark_of(name) == Some(&mark));
    }
    storage::remove_from(folder, &others);
    outcome
}

fn replace_files(context: &Context, given: &Path, fill: Fill) -> Result<()> {
    let Target::Path(target) = Target::of(given).map_err(io_fault)? else {
        return Err(fault!("it is an open file, not a folder"));
    };
    let target = target.canonicalize().unwrap_or(target);
    let is_old = target.exists();
    if is_old {
        let is_part = |name: &str| mark_of(name).is_some() && target.join(name).is_file();
        expect_only_parts(&storage::names_in(&target).map_err(io_fault)?, is_part)?;
    }
    let (draft, ()) = Draft::beside(context.cancel, &target, |path| fs::create_dir(path)).map_err(io_fault)?;
    fill(&draft.path, None)?;
    draft.commit(|draft| if is_old { exchange(draft, &target) } else { fs::rename(draft, &target) }).map_err(io_fault)
}

/// Leaves the old folder where the draft was.
fn exchange(draft: &Path, target: &Path) -> io::Result<()> {
    fs::set_permissions(draft, fs::metadata(target)?.permissions())?;
    #[cfg(target_os = "linux")]
    if rustix::fs::renameat_with(rustix::fs::CWD, draft, rustix::fs::CWD, target, rustix::fs::RenameFlags::EXCHANGE)
        .is_ok()
    {
        return Ok(());
    }
    // Network file systems cannot exchange two folders.
    let old = draft.with_extension("old");
    fs::rename(target, &old)?;
    match fs::rename(draft, target) {
        Ok(()) => fs::rename(&old, draft),
        Err(error) if fs::rename(&old, target).is_ok() => Err(error),
        Err(error) => Err(io::Error::other(format!("{error}; the old folder is now {}", old.display()))),
    }
}
