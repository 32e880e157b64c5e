//! Writes a checkpoint's values as NumPy's and SciPy's files, which need no Marlin to open.

use std::cell::RefCell;
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use marlin_compiler::facts::{MatrixFacts, Shape};
use marlin_compiler::fault;
use marlin_compiler::layout::{Grid, Layout};
use marlin_compiler::units::counted;
use npyz::{AutoSerialize, DType, Serialize, WriterBuilder};

use super::format1::{Item, Reader};
use super::{STATE, damaged, failure};
use crate::base::{Context, Result};
use crate::formats::RowLabels;
use crate::formats::{self, Strips, parts};
use crate::graph::{Graph, Labels};
use crate::kernels::join::join;
use crate::matrix::Matrix;
use crate::value::Value;

/// No type nests deeper.
const DEEPEST: usize = 1000;

/// Gives a line for each file. `folder` must be new or empty, so that no other file passes for one of the values.
pub fn export(context: &Context, checkpoint: &Path, folder: &Path) -> Result<String> {
    let work = || {
        if !checkpoint.join(STATE).is_file() {
            return Err(fault!("it holds no `{STATE}`").help("give the folder that `--checkpoint` named"));
        }
        let (reader, opening) = Reader::open(&checkpoint.join(STATE))?;
        let cannot_make = |error| failure(error).within(format!("cannot make {}", folder.display()));
        if std::fs::create_dir_all(folder).and_then(|()| folder.read_dir()).map_err(cannot_make)?.next().is_some() {
            return Err(fault!("{} is not empty", folder.display()).help("give `-o` a new folder"));
        }
        let mut exporter = Exporter { context, reader: reader.into(), folder, listing: String::new() };
        // The format does not say which of them a scalar is.
        let words = &opening.position.words;
        exporter.numbers(
            "scalars_as_floats",
            words.iter().map(|&word| f64::from_bits(word)).collect(),
            "each scalar, if it is a Float",
        )?;
        exporter.numbers(
            "scalars_as_ints",
            words.iter().map(|&word| word as i64).collect(),
            "each scalar, if it is an Int or a Bool",
        )?;
        for number in 0..opening.values {
            let item = exporter.reader.get_mut().item()?;
            exporter.item(item, &number.to_string(), 0)?;
        }
        Ok(exporter.listing)
    };
    work().map_err(|fault| fault.within(format!("cannot export {}", checkpoint.display())))
}

struct Exporter<'a> {
    context: &'a Context<'a>,
    reader: RefCell<Reader>,
    folder: &'a Path,
    listing: String,
}

impl Exporter<'_> {
    fn item(&mut self, item: Item, name: &str, depth: usize) -> Result<()> {
        self.context.check_cancelled()?;
        let line = match item {
            _ if depth > DEEPEST => return Err(damaged()),
            Item::Whole(Value::Matrix(matrix)) => self.matrix(name, &matrix, "")?,
            Item::Whole(Value::Graph(graph)) => return self.graph(name, &graph),
            Item::Whole(Value::Nothing) => return Ok(()),
            Item::Whole(scalar) => return self.scalars(name, &[scalar], &[]),
            Item::Blocks(layout) => {
                let tiles = Tiles::found_by(&self.reader, &layout)?;
                let end = self.reader.borrow_mut().place()?;
                self.matrix(name, &tiles, "").and_then(|line| self.reader.borrow_mut().go_to(end).map(|()| line))?
            }
            Item::Factors => {
                let factored = self.reader.get_mut().item()?;
                return self.item(factored, name, depth + 1);
            }
            Item::List(count) | Item::Tuple(count) => {
                // The numbers or Strings of a List go together.
                let (is_list, mut scalars) = (matches!(item, Item::List(_)), Vec::new());
                for position in 0..count {
                    match self.reader.get_mut().item()? {
                        Item::Whole(value) if is_list && value.constant().is_some() => scalars.push(value),
                        part => self.item(part, &format!("{name}.{position}"), depth + 1)?,
                    }
                }
                return if count == 0 || !scalars.is_empty() {
                    self.scalars(name, &scalars, &[scalars.len()])
                } else {
                    Ok(())
                };
            }
        };
        self.listing += &line;
        Ok(())
    }

    /// Gives its line.
    fn matrix(&self, name: &str, matrix: &dyn Strips, note: &str) -> Result<String> {
        let file = format!("{name}.{}", if matrix.shape().sparse { "npz" } else { "npy" });
        let mut args = vec![Value::Nothing; 5];
        let path = self.folder.join(&file).into_os_string().into_string();
        args[0] = Value::String(path.map_err(|_| fault!("the folder's name is not UTF-8"))?.into());
        formats::write(self.context, &args, matrix)?;
        Ok(format!("{file}: {}{note}\n", MatrixFacts::from(matrix.shape()).described()))
    }

    fn graph(&mut self, name: &str, graph: &Graph) -> Result<()> {
        let (lists, _, labels) = graph.parts();
        let line = self.matrix(
            name,
            &Matrix::from(lists.to_matrix_with_zeros()?),
            &format!(", {}", graph.outline().to_text()),
        )?;
        self.listing += &line;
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
        let write = || {
            let out = BufWriter::new(File::create(self.folder.join(&file))?);
            let mut writer = npyz::WriteOptions::<T>::new().dtype(dtype).shape(&shape).writer(out).begin_nd()?;
            items.into_iter().try_for_each(|item| writer.push(item)).and_then(|()| writer.finish())
        };
        write().map_err(|error| failure(error).within(format!("cannot write {file}")))?;
        self.listing += &format!("{file}: {what}\n");
        Ok(())
    }
}

/// A matrix in blocks, which stays in the file but for one band of rows at a time.
struct Tiles<'a> {
    reader: &'a RefCell<Reader>,
    places: Grid<u64>,
    shape: Shape,
    nonzeros: usize,
}

impl<'a> Tiles<'a> {
    fn found_by(reader: &'a RefCell<Reader>, layout: &Layout) -> Result<Tiles<'a>> {
        let (mut places, mut shapes, mut nonzeros) = (Vec::new(), Vec::new(), 0);
        for (window, _) in layout.iter() {
            places.push(reader.borrow_mut().place()?);
            let tile = reader.borrow_mut().tile(window.size())?;
            nonzeros += if let Matrix::Sparse(sparse) = &tile { sparse.nnz() } else { 0 };
            shapes.push(tile.shape());
        }
        let ([rows, cols], sparse) = (layout.size(), shapes.iter().all(|shape| shape.sparse));
        let element = shapes.iter().fold(shapes[0].element, |widest, shape| widest.max(shape.element));
        let shape = Shape { rows, cols, element, sparse, density: 1.0 };
        Ok(Tiles { reader, places: Grid { cuts: layout.cuts.clone(), tiles: places }, shape, nonzeros })
    }
}

impl Strips for Tiles<'_> {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn nonzeros(&self) -> Result<usize> {
        Ok(self.nonzeros)
    }

    /// Only by rows, which is all that `.npy` and `.npz` ask for.
    fn visit(&self, _: usize, visitor: &mut dyn FnMut(usize, &Matrix) -> Result<()>) -> Result<()> {
        let tiles: Vec<_> = self.places.iter().collect();
        for band in tiles.chunks(self.places.bands(1)) {
            let mut reader = self.reader.borrow_mut();
            reader.go_to(*band[0].1)?;
            let tiles = band.iter().map(|(window, _)| reader.tile(window.size()).map(Value::from));
            let joined = join(&[band.len()], true, &tiles.collect::<Result<Vec<_>>>()?)?;
            visitor(band[0].0.corner()[0], &joined.converted(self.shape.element)?)?;
        }
        Ok(())
    }

    fn write_in_parts(&self, _: &Context, _: parts::Writing, _: Option<&RowLabels>) -> Result<()> {
        Err(fault!("a saved matrix is exported as one file"))
    }
}
