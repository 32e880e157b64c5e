//! Writes a checkpoint's values as NumPy's and SciPy's files, which need no Marlin to open.

use std::collections::BTreeSet;
use std::path::Path;

use marlin_compiler::facts::MatrixFacts;
use marlin_compiler::fault;
use marlin_compiler::units::counted;
use npyz::{AutoSerialize, DType, Serialize, WriterBuilder};

use super::folder::{Folder, STATE};
use super::format1::{FIRST_LINE, Reader};
use super::format2::Manifest;
use super::{loading, records};
use crate::base::{Context, Result};
use crate::blocks::driver::Driver;
use crate::blocks::stored::damaged;
use crate::formats::{self, io_fault};
use crate::graph::{Graph, Labels};
use crate::storage;
use crate::value::{Tuple, Value};

/// File systems take 255 bytes, and a name may get a number and an ending.
const LONGEST_NAME: usize = 200;

/// Gives a line for each file. `folder` must be new or empty, so that no other file passes for one of the values.
pub fn export(context: &Context, driver: &Driver, checkpoint: &Path, folder: &Path) -> Result<String> {
    let work = || -> Result<String> {
        let mut saved = Folder::for_reading(checkpoint)?;
        let bytes = saved.manifest()?;
        let bytes =
            bytes.ok_or_else(|| fault!("it holds no `{STATE}`").help("give the folder that `--checkpoint` named"))?;
        let start = || Exporter::into_empty(context, driver, folder);
        if bytes.starts_with(FIRST_LINE) {
            let (reader, opening) = Reader::open(&saved.path.join(STATE))?;
            let (mut exporter, mut loader) = (start()?, records::Loader { context, driver, reader });
            // The format does not say which of them a scalar is.
            let words = || opening.position.words.iter();
            let (floats, ints) = (words().map(|&word| f64::from_bits(word)), words().map(|&word| word as i64));
            exporter.numbers("scalars_as_floats", floats.collect(), "each scalar, if it is a Float")?;
            exporter.numbers("scalars_as_ints", ints.collect(), "each scalar, if it is an Int or a Bool")?;
            (0..opening.values).try_for_each(|number| exporter.value(&loader.value()?, &number.to_string()))?;
            return Ok(exporter.listing);
        }
        let manifest = Manifest::from_bytes(&bytes)?;
        let (mut exporter, mut taken) = (start()?, BTreeSet::new());
        let mut loader = loading::Loader::new(context, driver, &saved.path, &manifest.files, false);
        for entry in &manifest.values {
            let value = loader.value(&entry.value)?;
            // Of a value's own names, not those that it has as an argument too.
            let depth = |key: &String| key.matches('/').count();
            let mut outermost =
                entry.keys.iter().filter(|key| entry.keys.iter().all(|other| depth(other) >= depth(key)));
            outermost.try_for_each(|key| exporter.value(&value, &name_for(key, &mut taken)))?;
        }
        Ok(exporter.listing)
    };
    work().map_err(|fault| fault.within(format!("cannot export {}", checkpoint.display())))
}

/// `fit#1/w` becomes `fit.w`. Some file systems take `X` and `x` for one name, so the second gets a number.
fn name_for(key: &str, taken: &mut BTreeSet<String>) -> String {
    let steps: Vec<&str> = key.split('/').map(|step| step.split('@').next().unwrap_or(step)).collect();
    let name = (steps.join(".") + ".").replace("#1.", ".");
    let name = name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..].trim_matches('.');
    let mut names = (1..).map(|count| if count == 1 { name.into() } else { format!("{name}~{count}") });
    names.find(|name: &String| taken.insert(name.to_lowercase())).expect("the numbers do not end")
}

struct Exporter<'a> {
    context: &'a Context<'a>,
    driver: &'a Driver,
    folder: &'a Path,
    listing: String,
}

impl<'a> Exporter<'a> {
    fn into_empty(context: &'a Context<'a>, driver: &'a Driver, folder: &'a Path) -> Result<Self> {
        let made = if storage::is_remote(folder) { Ok(()) } else { std::fs::create_dir_all(folder) };
        let cannot_make = |error| io_fault(error).within(format!("cannot make {}", folder.display()));
        if !made.and_then(|()| storage::names_in(folder)).map_err(cannot_make)?.is_empty() {
            return Err(fault!("{} is not empty", folder.display()).help("give `-o` a new folder"));
        }
        Ok(Exporter { context, driver, folder, listing: String::new() })
    }

    fn value(&mut self, value: &Value, name: &str) -> Result<()> {
        self.context.check_cancelled()?;
        match value {
            Value::Nothing => Ok(()),
            Value::Graph(graph) => self.graph(name, graph),
            Value::Parts(graph) => self.graph(name, &*self.driver.whole_graph(self.context, graph)?),
            Value::Factors(factors) => self.value(factors.original.get().ok_or_else(damaged)?, name),
            // The numbers or Strings of a List go together.
            Value::List(items) if items.iter().all(|item| item.constant().is_some() && item.given().is_some()) => {
                self.scalars(name, items, &[items.len()])
            }
            Value::Tuple(Tuple { items, fields: Some(fields) }) => {
                fields.iter().zip(&**items).try_for_each(|(field, item)| self.value(item, &format!("{name}.{field}")))
            }
            Value::List(_) | Value::Tuple(_) => (0..)
                .zip(value.items())
                .try_for_each(|(position, item)| self.value(item, &format!("{name}.{position}"))),
            _ if value.constant().is_some() => self.scalars(name, std::slice::from_ref(value), &[]),
            _ => self.matrix(name, value.clone(), ""),
        }
    }

    fn matrix(&mut self, name: &str, matrix: Value, note: &str) -> Result<()> {
        let shape = matrix.shape().ok_or_else(damaged)?;
        let file = format!("{name}.{}", if shape.sparse { "npz" } else { "npy" });
        let path = self.folder.join(&file).into_os_string().into_string();
        let path = Value::String(path.map_err(|_| fault!("the folder's name is not UTF-8"))?.into());
        self.driver.write(self.context, &[path, matrix, Value::Nothing, Value::Nothing, Value::Nothing])?;
        self.listing += &format!("{file}: {}{note}\n", MatrixFacts::from(shape).described());
        Ok(())
    }

    fn graph(&mut self, name: &str, graph: &Graph) -> Result<()> {
        let (lists, _, labels) = graph.parts();
        self.matrix(name, lists.to_matrix_with_zeros()?.into(), &format!(", {}", graph.outline().to_text()))?;
        let labels = (0..graph.vertices()).map(|vertex| match labels {
            Labels::CountedFrom(first) => Value::Int(first.wrapping_add(vertex as i64)),
            Labels::Numbers(numbers) => Value::Int(numbers[vertex]),
            Labels::Huge(_) | Labels::Names(_) => Value::String(labels.of(vertex).into()),
        });
        self.scalars(&format!("{name}.labels"), &labels.collect::<Vec<_>>(), &[graph.vertices()])
    }

    /// Values of one type. An empty `shape` is for a single one.
    fn scalars(&mut self, name: &str, values: &[Value], shape: &[usize]) -> Result<()> {
        macro_rules! all {
            ($variant:ident) => {
                values
                    .iter()
                    .map(|value| if let Value::$variant(own) = value { Ok(own) } else { Err(damaged()) })
                    .collect::<Result<Vec<_>>>()?
            };
        }
        let what = |noun| counted(values.len(), noun);
        match values.first() {
            Some(Value::Bool(_)) => self.array(name, bool::default_dtype(), shape, all!(Bool), &what("Bool")),
            Some(Value::Int(_)) => self.array(name, i64::default_dtype(), shape, all!(Int), &what("Int")),
            Some(Value::String(_)) => {
                let texts: Vec<&str> = all!(String).into_iter().map(|text| text.as_str()).collect();
                let longest = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
                let dtype = DType::Plain(format!("<U{longest}").parse().map_err(|error| fault!("{error}"))?);
                self.array(name, dtype, shape, texts, &what("String"))
            }
            _ => self.array(name, f64::default_dtype(), shape, all!(Float), &what("Float")),
        }
    }

    fn numbers<T: AutoSerialize>(&mut self, name: &str, numbers: Vec<T>, what: &str) -> Result<()> {
        self.array(name, T::default_dtype(), &[numbers.len()], numbers.iter().collect(), what)
    }

    fn array<T: Serialize + ?Sized>(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        items: Vec<&T>,
        what: &str,
    ) -> Result<()> {
        let (file, shape) = (format!("{name}.npy"), shape.iter().map(|&size| size as u64).collect::<Vec<_>>());
        let written = formats::replace_file(self.context, &self.folder.join(&file), |out| {
            let options = npyz::WriteOptions::<T>::new().dtype(dtype).shape(&shape);
            let mut writer = options.writer(out).begin_nd().map_err(io_fault)?;
            items.into_iter().try_for_each(|item| writer.push(item)).and_then(|()| writer.finish()).map_err(io_fault)
        });
        written.map_err(|fault| fault.within(format!("cannot write {file}")))?;
        self.listing += &format!("{file}: {what}\n");
        Ok(())
    }
}
