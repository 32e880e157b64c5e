//! Reading and writing files. `formats` looks at their arguments, most of which may be left out.

use marlin_compiler::ops::{BlockForm, Conduct, Derivative, Kind, Primitive};

use super::Entry;
use crate::formats;
use crate::value::Value;

const TEXT: Kind = Kind::Optional(&Kind::String);
const FLAG: Kind = Kind::Optional(&Kind::Bool);
const COUNT: Kind = Kind::Optional(&Kind::Int);

const LOOKING: Primitive = Primitive {
    result: Kind::List(&Kind::String),
    derivative: Derivative::Flat,
    conduct: &[Conduct::Unplanned, Conduct::Effect, Conduct::Threaded, Conduct::Unstoppable],
    paths: &[0],
    ..Primitive::PLAIN
};

const READING: Primitive = Primitive {
    result: Kind::Matrix,
    conduct: &[Conduct::Unplanned, Conduct::Effect, Conduct::Threaded, Conduct::Unstoppable, Conduct::SizedByFile],
    ..LOOKING
};

const WRITING: Primitive = Primitive {
    result: Kind::Nothing,
    derivative: Derivative::Flat,
    conduct: &[Conduct::Unplanned, Conduct::Effect, Conduct::Threaded, Conduct::Visible, Conduct::WritesFile],
    ..Primitive::PLAIN
};

/// `(path, format, header, separator, skip, empty_rows, columns, categories, levels_from, decimal, encoding, name)`
pub static READ: Entry = Entry::new(
    Primitive {
        name: "read",
        operands: &[Kind::String, TEXT, FLAG, TEXT, COUNT, TEXT, Kind::Any, Kind::Any, TEXT, TEXT, TEXT, TEXT],
        on_blocks: BlockForm::Reads,
        paths: &[0, 8],
        ..READING
    },
    |call| Ok(formats::read(call.args)?.into()),
)
.on_nodes(|nodes, call| nodes.read(&READ, call.args))
.with_header(formats::shape_in_header);

/// `(path, encoding)`
pub static READ_CHARACTERS: Entry =
    Entry::new(Primitive { name: "read_characters", operands: &[Kind::String, TEXT], ..READING }, |call| {
        Ok(formats::read_characters(call.args)?.into())
    });

/// `(path, cols, zero_based)`
pub static READ_LIBSVM: Entry = Entry::new(
    Primitive {
        name: "read_libsvm",
        operands: &[Kind::String, COUNT, FLAG],
        result: Kind::Tuple(&[Kind::Matrix; 2]),
        on_blocks: BlockForm::Reads,
        ..READING
    },
    |call| formats::read_libsvm(call.args),
)
.on_nodes(|nodes, call| nodes.read(&READ_LIBSVM, call.args));

/// `(path, directed, weighted, repeats, vertices, header, separator, labels, columns, encoding)`
pub static READ_GRAPH: Entry = Entry::new(
    Primitive {
        name: "read_graph",
        operands: &[Kind::String, Kind::Bool, FLAG, TEXT, TEXT, FLAG, TEXT, TEXT, Kind::Any, TEXT],
        result: Kind::Graph,
        on_blocks: BlockForm::Reads,
        paths: &[0, 4],
        ..READING
    },
    |call| Ok(formats::read_graph(call.args)?.into()),
)
.on_nodes(|nodes, call| nodes.read_graph(&READ_GRAPH, call.args));

/// `(path, format, header, separator, skip, empty_rows, column, encoding, name)`
pub static LEVELS: Entry = Entry::new(
    Primitive {
        name: "levels",
        operands: &[Kind::String, TEXT, FLAG, TEXT, COUNT, TEXT, Kind::Any, TEXT, TEXT],
        ..LOOKING
    },
    |call| formats::levels(call.args),
);

pub static NAMES: Entry =
    Entry::new(Primitive { name: "names", operands: &[Kind::String], ..LOOKING }, |call| formats::names(call.args));

/// `(path, matrix, format, columns, labels)`
pub static WRITE: Entry = Entry::new(
    Primitive {
        name: "write",
        operands: &[Kind::String, Kind::Matrix, TEXT, Kind::Any, Kind::Any],
        on_blocks: BlockForm::Writes,
        ..WRITING
    },
    |call| formats::write(call.context, call.args, call.args[1].matrix()).map(|()| Value::Nothing),
)
.on_nodes(|nodes, call| nodes.write(call.args).map(|()| Value::Nothing));

/// `(path, record, format, columns, labels)`
pub static WRITE_RECORD: Entry = Entry::new(
    Primitive { name: "write_record", operands: &[Kind::String, Kind::Any, TEXT, Kind::Any, Kind::Any], ..WRITING },
    |call| formats::write_record(call.context, call.args).map(|()| Value::Nothing),
);

/// `(path, Y, x, title, kind, names, x_label, y_label, log_y)`
pub static PLOT: Entry = Entry::new(
    Primitive {
        name: "plot",
        operands: &[
            Kind::String,
            Kind::Any,
            Kind::Optional(&Kind::Matrix),
            Kind::String,
            Kind::String,
            Kind::Any,
            Kind::String,
            Kind::String,
            Kind::Bool,
        ],
        result: Kind::Nothing,
        derivative: Derivative::Flat,
        conduct: &[Conduct::Unplanned, Conduct::Effect, Conduct::Threaded, Conduct::Visible],
        ..Primitive::PLAIN
    },
    |call| formats::plot(call.context, call.args, false).map(|_| Value::Nothing),
);
