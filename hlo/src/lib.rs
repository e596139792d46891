//! Builds StableHLO programs, evaluates their constant parts, and exports them as text, bytecode or HLO.
//!
//! A [`Builder`] appends typed instructions to a [`Program`]. Its [`Value`]s are `Copy`, broadcast like NumPy arrays
//! and overload the arithmetic operators. An ill-typed instruction does not interrupt the caller: the builder records
//! the first error and hands out a placeholder, and [`Builder::finish`] returns that error instead of a program.
//!
//! A size is a [`Dim`]: a number, an expression over the sizes of the parameters, or one that depends on data. The builder
//! chooses between StableHLO's static and dynamic instructions, and keeps the padding of a tensor out of all values.
//!
//! ```
//! use hlo::{Builder, Element, Interface, Shape};
//!
//! let b = Builder::new();
//! let logits = b.parameter(&Shape::new(Element::F32, &[8, 10]));
//! let weights = (logits - logits.reduce_max(&[1]).expand(&[1])).exp();
//! let softmax = weights / weights.sum(&[1]).expand(&[1]);
//! let results = [softmax.id()];
//! let program = b.finish(&results, Interface::default())?;
//! assert!(program.to_stablehlo().contains("stablehlo.exponential"));
//! # Ok::<(), hlo::Error>(())
//! ```

mod builder;
mod dim;
mod element;
mod error;
mod evaluate;
mod export;
mod literal;
mod op;
mod program;
mod shape;
pub mod vhlo;

pub use builder::{Builder, Charge, Costs, Definition, Loop, Mark, Operand, Region, Sharded, Value, Work};
pub use dim::{Dim, Formula, Size, Symbol};
pub use element::{Element, Scalar};
pub use error::{Error, Result};
pub use evaluate::{FREE_WORK, NotConstant, Obstacle};
pub use literal::Literal;
pub use op::*;
pub use program::{Annotation, Id, Interface, Origin, Port, Program, Role, Sharding};
pub(crate) use shape::Extents;
pub use shape::{Dims, Shape, TensorType, other_axes};
