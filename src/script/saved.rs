//! A model as bytes: a line of JSON, and then its values in the records of checkpoint format 1.
//!
//! The values are found again by the script's own names, so a later release can open them.

use std::collections::HashMap;

use marlin_compiler::facts::{Constant, Element, Facts, MatrixFacts};
use marlin_compiler::params::ParamValue;
use marlin_compiler::{Request, Trees, fault};
use marlin_runtime::value::Value as Running;
use marlin_runtime::{PerProcess, primitives};
use serde::{Deserialize, Serialize};

use super::model::Outline;
use super::{Model, Script};
use crate::imports::{Import, Imports};
use crate::threads::on_large_stack;
use crate::{Error, ErrorKind};

const FIRST_LINE: &[u8] = b"marlin model 1\n";

#[derive(Serialize, Deserialize)]
struct Manifest {
    name: String,
    source: String,
    imports: Vec<Import>,
    params: Vec<(String, Param)>,
    /// Of each value that follows.
    keys: Vec<Vec<String>>,
    random_calls: u64,
}

/// Enough to check the top level again.
#[derive(Serialize, Deserialize)]
enum Param {
    Text(String),
    Bool(bool),
    Int(i64),
    /// JSON has no inf and no nan.
    FloatBits(u64),
    String(String),
    Matrix {
        size: [Option<usize>; 2],
        element: String,
        sparse: bool,
    },
}

impl Param {
    fn of(given: &ParamValue) -> Param {
        match given {
            ParamValue::Text(text) => Param::Text(text.clone()),
            &ParamValue::Constant(Constant::Bool(truth)) => Param::Bool(truth),
            &ParamValue::Constant(Constant::Int(number)) => Param::Int(number),
            ParamValue::Constant(Constant::String(text)) => Param::String(text.to_string()),
            ParamValue::Constant(number) => Param::FloatBits(number.float().unwrap_or_default().to_bits()),
            ParamValue::Input(_, facts) => {
                let MatrixFacts { rows, cols, element, sparse, .. } =
                    facts.matrix().copied().unwrap_or(MatrixFacts::UNKNOWN);
                Param::Matrix {
                    size: [rows, cols],
                    element: element.map_or("", Element::name).into(),
                    sparse: sparse == Some(true),
                }
            }
        }
    }

    fn given(self, number: usize) -> ParamValue {
        ParamValue::Constant(match self {
            Param::Text(text) => return ParamValue::Text(text),
            Param::Bool(truth) => Constant::Bool(truth),
            Param::Int(number) => Constant::Int(number),
            Param::FloatBits(bits) => Constant::Float(f64::from_bits(bits)),
            Param::String(text) => Constant::String(text.into()),
            Param::Matrix { size: [rows, cols], element, sparse } => {
                let element =
                    [Element::Mask, Element::F32, Element::F64].into_iter().find(|known| known.name() == element);
                return ParamValue::Input(
                    number,
                    Facts::Matrix(MatrixFacts::dense(rows, cols, element).stored_as(Some(sparse), 1.0)),
                );
            }
        })
    }
}

impl Model {
    /// The script, what it imports, its top level's values and the position of its random stream.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let failed = |fault| Error::plain(ErrorKind::Script, fault);
        let (values, random_calls) = self.runtime.save(&self.top_level).map_err(failed)?;
        let manifest = Manifest {
            name: self.script.name.clone(),
            source: self.script.source.clone(),
            imports: self.script.packed.clone().unwrap_or_default(),
            params: self.request.params.iter().map(|(name, given)| (name.clone(), Param::of(given))).collect(),
            keys: self.outline.kept.iter().map(|(_, keys)| keys.clone()).collect(),
            random_calls,
        };
        let manifest = serde_json::to_vec(&manifest).map_err(|error| failed(fault!("{error}")))?;
        Ok([FIRST_LINE, &manifest, b"\n", &values].concat())
    }

    /// The top level does not run again. Of `settings`, only the seed, the threads, the memory and the like count.
    pub fn from_bytes(bytes: &[u8], settings: &Script) -> Result<Model, Error> {
        let failed = |cause: &str| Error::plain(ErrorKind::Usage, fault!("cannot open the saved model: {cause}"));
        let mut parts = bytes.splitn(3, |&byte| byte == b'\n').skip(1);
        if !bytes.starts_with(FIRST_LINE) {
            return Err(failed("it is none, or its format is that of a later version of Marlin"));
        }
        let manifest = serde_json::from_slice(parts.next().unwrap_or_default()).map_err(|_| failed("it is damaged"))?;
        let Manifest { name, source, imports, params, keys, random_calls } = manifest;
        let params =
            params.into_iter().enumerate().map(|(number, (name, param))| (name, param.given(number))).collect();
        let request = Request { params, ..Request::new(primitives::named) };
        let script =
            Script { packed: Some(imports), settings: settings.settings.clone(), ..Script::new(source).named(name) };
        on_large_stack(|| {
            script.check_settings()?;
            let (trees, imports) = (Trees::default(), Imports::of(&script));
            let outline = Outline::of(&script.top_level(&trees, &imports, &request)?.0.session);
            let pick = |saved: Vec<Running>| {
                let by_key: HashMap<&String, &Running> = keys
                    .iter()
                    .zip(&saved)
                    .flat_map(|(keys, value)| keys.iter().map(move |key| (key, value)))
                    .collect();
                let value = |(ty, keys): &(_, Vec<String>)| {
                    let found = keys.iter().find_map(|key| by_key.get(key));
                    let fitting = found.filter(|value| !matches!(value, Running::Nothing) && value.is_nothing_or(ty));
                    fitting.map(|&value| value.clone()).ok_or_else(|| fault!("it lacks `{}`", keys[0]))
                };
                outline.kept.iter().map(value).collect()
            };
            let (script, runtime) = script.packed_with(imports);
            let values = (parts.next().unwrap_or_default().to_vec(), random_calls);
            let top_level = runtime.restore(values, keys.len(), pick).map_err(|fault| failed(fault.message()))?;
            Ok(Model { script, request, runtime, top_level, outline, variants: PerProcess::default() })
        })
    }
}
