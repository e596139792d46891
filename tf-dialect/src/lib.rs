//! TensorFlow's types and ops, their text form and their verifier.
//!
//! MLIR knows none of these dialects, so their meaning is here: [`table`] has each op's declaration, the traits in
//! [`prelude`] give `ir`'s handles typed accessors, and [`views`] wraps the ops that give a program its structure.

pub mod attrs;
mod build;
mod bytecode;
pub mod calls;
mod dtype;
pub mod entry;
pub mod limits;
pub mod names;
mod op;
mod print;
mod read;

pub mod semantics;
pub mod source;
pub mod table;
mod tensor;
pub mod types;
mod verify;
pub mod views;

pub use build::TfBuilder;
pub use dtype::DType;
pub use op::{TfOp, TfValue};
pub use print::{Locations, Piece, PrintOptions, Text, print, print_module_of, print_pieces};
pub use read::{Source, read, read_attr, read_flattened, read_type, set_constants_aside};
pub use table::{Dialect, Kind, Traits};
pub use tensor::Tensor;
pub use types::TfType;
pub use verify::{verify, verify_after_passes};

/// What nearly every pass and rule needs.
pub mod prelude {
    pub use ir::{
        Attr, Block, Builder, Context, DYNAMIC, Error, Few, Func, IndexMap, IndexSet, Loc, Located, Map, Mapping,
        Module, Op, Pass, Region, Result, Sent, Set, SymbolTable, Type, Use, Value, bail, ensure,
    };

    pub use ir::parallel::Handle as _;

    pub use crate::attrs::TfAttr;
    pub use crate::views::View;
    pub use crate::{DType, Dialect, Kind, Tensor, TfBuilder, TfOp, TfType, TfValue, Traits, names};
}

/// An empty session, in which a misspelt attribute fails any test that reaches it.
pub fn new_session() -> ir::Session {
    ir::Session::with_attribute_names(names::is_declared)
}
