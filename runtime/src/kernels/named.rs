//! The kernels that standard modules call as `_kernel(name, rows, cols, operands...)`.

use marlin_compiler::fault;

use super::cofactors::{change_of_cofactors, cofactors};
use super::order::{argsort, cummax, cumsum, quantile, sort, unique};
use crate::Result;
use crate::matrix::Dense;
use crate::memory::Array;
use crate::value::Value;

pub fn run(name: &str, args: &[Value]) -> Result<Dense> {
    let matrix = args[0].matrix();
    match name {
        "sort" => sort(matrix, args[1].holds()),
        "argsort" => argsort(matrix, args[1].holds()),
        "unique" => unique(matrix),
        "quantile" => Array::copy_of(&[quantile(matrix, args[1].float())?]).map(Dense::column),
        "cumsum" => cumsum(matrix),
        "cummax" => cummax(matrix),
        "cofactors" => cofactors(matrix),
        "change_of_cofactors" => change_of_cofactors(matrix, args[1].matrix()),
        _ => Err(fault!("there is no kernel `{name}`")),
    }
}
