//! What a Parquet file's columns hold. Its own types have no word for an index, a duration or a period;
//! those are in the notes that Arrow, pandas and Spark leave in its footer.

use base64::Engine;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;
use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TypeRef};
use serde_json::Value as Json;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Truth,
    Single,
    Signed,
    Unsigned,
    /// A whole number of units of ten to the minus this.
    Decimal(i32),
    Text,
}

pub struct Column {
    /// `None` if it cannot be read.
    pub kind: Option<Kind>,
    pub is_list: bool,
    /// Whether it is a field of a record.
    pub is_nested: bool,
    pub is_index: bool,
}

pub struct Schema {
    pub names: Vec<String>,
    pub columns: Vec<Column>,
}

impl Schema {
    pub fn of(file: &FileMetaData) -> Schema {
        let note = |key: &str| file.key_value_metadata()?.iter().find(|note| note.key == key)?.value.as_deref();
        let json = |key: &str| note(key).and_then(|text| serde_json::from_str::<Json>(text).ok()).unwrap_or_default();
        let (pandas, spark) = (json("pandas"), json("org.apache.spark.sql.parquet.row.metadata"));
        let descriptors = file.schema_descr().columns();
        let arrow_times =
            note("ARROW:schema").and_then(|note| arrow_times(note, descriptors.len())).unwrap_or_default();
        let mut times = named_by_type(&pandas["columns"], ["field_name", "numpy_type"], &["period", "timedelta"]);
        times.extend(named_by_type(&spark["fields"], ["name", "type"], &["interval"]));
        let describe = |(number, descriptor): (usize, &std::sync::Arc<ColumnDescriptor>)| {
            let path = descriptor.path().parts();
            let list = list_path(descriptor);
            let name = list.unwrap_or(path).join(".");
            let is_time = arrow_times.get(number) == Some(&true) || times.contains(&&*name);
            let is_readable = !is_time && (descriptor.max_rep_level() == 0 || list.is_some());
            let column = Column {
                kind: kind(descriptor).filter(|_| is_readable),
                is_list: list.is_some(),
                is_nested: list.unwrap_or(path).len() > 1,
                // Other tools pass these names on without pandas' note.
                is_index: name.starts_with("__index_level_")
                    || name == "__null_dask_index__"
                    || items(&pandas["index_columns"]).any(|index| *index == path[0]),
            };
            (name, column)
        };
        let (names, columns) = descriptors.iter().enumerate().map(describe).unzip();
        Schema { names, columns }
    }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// The names of the fields whose type starts with one of these words. The keys are those of a field's name and type.
fn named_by_type<'a>(fields: &'a Json, [name, ty]: [&str; 2], words: &[&str]) -> Vec<&'a str> {
    let is_wanted = |field: &&Json| field[ty].as_str().is_some_and(|ty| words.iter().any(|word| ty.starts_with(word)));
    items(fields).filter(is_wanted).filter_map(|field| field[name].as_str()).collect()
}

/// For each of the `count` columns, whether Arrow's note calls it a duration or a period.
fn arrow_times(note: &str, count: usize) -> Option<Vec<bool>> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(note).ok()?;
    // Its length comes first, after a marker in all but old files.
    let message = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?;
    let MessageHeaderRef::Schema(schema) = MessageRef::read_as_root(message).ok()?.header().ok()?? else { return None };
    let mut pending: Vec<FieldRef> = schema.fields().ok()??.iter().rev().collect::<Result<_, _>>().ok()?;
    let mut times = Vec::new();
    // A damaged note may refer to one field many times over, but a sound one takes several bytes for each.
    let mut allowance = bytes.len();
    while let Some(field) = pending.pop() {
        match field.children().ok()?.filter(|children| !children.is_empty()) {
            Some(children) => {
                allowance = allowance.checked_sub(children.len())?;
                pending.extend(children.iter().rev().collect::<Result<Vec<_>, _>>().ok()?);
            }
            None => times.push(is_time(field)),
        }
    }
    (times.len() == count).then_some(times)
}

fn is_time(field: FieldRef) -> bool {
    let mut notes = field.custom_metadata().ok().flatten().into_iter().flatten().flatten();
    matches!(
        field.type_(),
        Ok(Some(
            TypeRef::Duration(_) | TypeRef::Interval(_) | TypeRef::Timestamp(_) | TypeRef::Date(_) | TypeRef::Time(_)
        ))
    ) || notes.any(|note| matches!(note.value(), Ok(Some("pandas.period"))))
}

/// The path of a column of plain lists, without the levels in which writers wrap the elements.
fn list_path(column: &ColumnDescriptor) -> Option<&[String]> {
    match column.path().parts() {
        _ if column.max_rep_level() != 1 => None,
        [path @ .., list, _] if matches!(&**list, "list" | "bag") && !path.is_empty() => Some(path),
        [path @ .., array] if array == "array" && !path.is_empty() => Some(path),
        path @ [_] => Some(path),
        _ => None,
    }
}

fn kind(column: &ColumnDescriptor) -> Option<Kind> {
    use ConvertedType as Converted;
    Some(match (column.physical_type(), column.converted_type(), column.logical_type_ref()) {
        (_, Converted::DECIMAL, _) => Kind::Decimal(column.type_scale()),
        (_, Converted::UINT_8 | Converted::UINT_16 | Converted::UINT_32 | Converted::UINT_64, _) => Kind::Unsigned,
        (_, Converted::INT_8 | Converted::INT_16 | Converted::INT_32 | Converted::INT_64, _) => Kind::Signed,
        (Physical::BOOLEAN, ..) => Kind::Truth,
        (Physical::FLOAT, ..) | (_, _, Some(LogicalType::Float16)) => Kind::Single,
        (Physical::DOUBLE | Physical::INT32 | Physical::INT64, Converted::NONE, None | Some(LogicalType::Unknown)) => {
            Kind::Signed
        }
        (Physical::BYTE_ARRAY, ..) => Kind::Text,
        _ => return None,
    })
}
