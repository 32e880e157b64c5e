//! Files of named arrays: which array to read, and which arrays a record is saved as.

use std::io::Write;
use std::path::Path;

use marlin_compiler::diagnostic::quoted_list;
use marlin_compiler::fault;
use rustc_hash::FxHashSet;

use super::input::io_fault;
use super::{Format, npy, npz, output, safetensors};
use crate::base::{Context, Result};
use crate::value::Value;

/// The name that was asked for, or else the only one. `noun` is what they name.
pub fn chosen<'a>(names: &'a [String], wanted: Option<&'a str>, noun: &str) -> Result<&'a str> {
    let listed = || quoted_list(names.iter().map(String::as_str));
    match (wanted, names) {
        (_, []) => Err(fault!("it holds no {noun}s")),
        (Some(wanted), _) if names.iter().any(|name| name == wanted) => Ok(wanted),
        (Some(wanted), _) => Err(fault!("it has no {noun} `{wanted}`, but {}", listed())),
        (None, [only]) => Ok(only),
        (None, [first, ..]) => {
            Err(fault!("it holds several {noun}s: {}", listed()).help(format!("pick one, as in `name = {first:?}`")))
        }
    }
}

/// A matrix or a number in a record, with the names and positions that lead to it joined by dots.
pub struct Leaf<'a> {
    pub name: String,
    pub value: &'a Value,
}

impl Leaf<'_> {
    pub fn write_elements(&self, out: &mut dyn Write) -> Result<()> {
        match self.value {
            Value::Bool(truth) => out.write_all(&[u8::from(*truth)]).map_err(io_fault),
            Value::Int(number) => out.write_all(&number.to_ne_bytes()).map_err(io_fault),
            Value::Float(number) => out.write_all(&number.to_ne_bytes()).map_err(io_fault),
            matrix => npy::write_elements(out, &matrix.matrix().to_dense()?),
        }
    }
}

fn add_leaves<'a>(name: String, value: &'a Value, leaves: &mut Vec<Leaf<'a>>) -> Result<()> {
    let fields = match value {
        Value::Tuple(tuple) => tuple.fields.as_deref(),
        Value::List(_) => None,
        Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Matrix(_) => {
            leaves.push(Leaf { name, value });
            return Ok(());
        }
        _ => return Err(fault!("the field `{name}` is neither a matrix nor a number")),
    };
    value.items().iter().enumerate().try_for_each(|(position, item)| {
        let own = fields.map_or_else(|| position.to_string(), |fields| fields[position].to_string());
        add_leaves(if name.is_empty() { own } else { format!("{name}.{own}") }, item, leaves)
    })
}

/// The operands are those of the primitive `write_record`.
pub fn write_record(context: &Context, args: &[Value]) -> Result<()> {
    let (path, mut leaves, mut seen) = (Path::new(args[0].text()), Vec::new(), FxHashSet::default());
    let written = add_leaves(String::new(), &args[1], &mut leaves).and_then(|()| {
        if let Some(leaf) = leaves.iter().find(|leaf| !seen.insert(leaf.name.clone())) {
            return Err(fault!("two fields would be saved as `{}`", leaf.name));
        }
        match Format::of(path, args[2].given().map(Value::text))? {
            _ if args[3..].iter().any(|names| names.given().is_some()) => {
                Err(fault!("`columns` and `labels` are for a matrix"))
            }
            _ if args[0].text().ends_with(std::path::is_separator) => {
                Err(fault!("a record is saved as one file, not as a folder"))
            }
            Format::Npz => output::replace(context, path, |out| npz::write_leaves(out, &leaves)),
            Format::Safetensors => output::replace(context, path, |out| safetensors::write(out, &leaves)),
            _ => Err(fault!("only `.safetensors` and `.npz` files can hold a record")),
        }
    });
    written.map_err(|fault| fault.within(format!("cannot `write` {}", path.display())))
}
