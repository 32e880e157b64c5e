//! Marlin is a linear-algebra language. This crate compiles and runs its scripts over [`ndarray`] arrays.
//!
//! ```
//! use marlin::{Script, ndarray::array};
//!
//! let outputs = Script::new("param X: Matrix\nparam k = 1\nval G = k * X.t * X\nval total = sum(G)")
//!     .param("X", array![[1.0, 2.0], [3.0, 4.0]])
//!     .param("k", 10)
//!     .output("G")
//!     .output("total")
//!     .run()?;
//! assert_eq!(outputs["G"].matrix(), Some(&array![[100.0, 140.0], [140.0, 200.0]]));
//! assert_eq!(outputs["total"].float(), Some(580.0));
//! # Ok::<(), marlin::Error>(())
//! ```

#[doc(hidden)]
pub mod cli;
mod error;
mod imports;
#[doc(hidden)]
pub mod notebook;
mod script;
mod session;
mod standing;
mod threads;
#[doc(hidden)]
pub mod units;
mod value;

#[doc(hidden)]
pub use error::{Error, ErrorKind};
pub use marlin_compiler::edges::Kind as PushKind;
pub use marlin_compiler::explain::Format as ExplainFormat;
pub use marlin_compiler::layout::Strategy;
pub use marlin_compiler::params::Param;
pub use marlin_runtime::Backend;
pub use ndarray;
#[doc(hidden)]
pub use script::Host;
pub use script::{Machines, Model, Outputs, Script};
#[doc(hidden)]
pub use threads::interruptibly;
pub use value::{SparseMatrix, Value};

#[cfg(doctest)]
#[doc = include_str!("../docs/command-line.md")]
struct ManualExamples;
