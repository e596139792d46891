//! A safe, mutable IR over MLIR, with a pass driver and diagnostics.
//!
//! Every handle ([`Op`], [`Value`], [`Block`], [`Type`], [`Attr`], ...) is one `Copy` pointer that compares and
//! hashes by identity. Two rules make them safe to use without lifetimes:
//!
//! * **Nothing is freed.** There is one MLIR context for the process, and an erased op is only unlinked. A handle
//!   can be stale ([`Op::is_erased`]) but never dangles. This is the reason behind each `unsafe` block that says
//!   "live handle".
//! * **A thread changes one function at a time**, and reads only functions that no other thread is changing. This
//!   is MLIR's own threading rule, and the way the pass driver hands out work. Types, attributes and locations are
//!   immutable, and may be made and shared freely.
//!
//! Addresses differ between runs, so never let the iteration order of a [`Map`] or [`Set`] reach the output; use
//! [`IndexMap`] and [`IndexSet`] for that.

#[macro_use]
mod handle;

mod attr;
mod attr_text;
mod block;
mod builder;
mod bytecode;
mod context;
mod dense;
mod diagnostic;
mod driver;
mod func;
mod layout;
mod location;
mod memo;
mod module;
mod op;
mod pass;
mod python_line;
mod types;
mod value;

pub use attr::{Attr, AttrView};
pub use attr_text::{write_identifier, write_quoted};
pub use block::{Block, Ops, Region};
pub use builder::{Builder, NewOp, OpName};
pub use bytecode::bytecode_of_generic_text;
pub use context::Name;
pub use dense::Dense;
pub use diagnostic::{Diagnostic, Error, Located, Result, take_counted_warnings, take_warnings};
pub use driver::{Driver, Observer, Timings, par_map};
pub use func::Func;
pub use location::{Loc, Position};
pub use memo::{Facts, Memo};
pub use module::{Module, SymbolTable};
pub use op::{Mapping, Op};
pub use pass::{Options, Pass};
pub use python_line::users_line;
pub use types::{DYNAMIC, Float, Signedness, Type, TypeView};
pub use value::{Use, Value};

// Loading the shared C++ library would take a third of the time of a small run.
#[cfg(target_os = "linux")]
#[link(name = "stdc++", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// A fast hash map. Its iteration order is arbitrary.
pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;
/// A fast hash set. Its iteration order is arbitrary.
pub type Set<T> = rustc_hash::FxHashSet<T>;
/// A hash map that iterates in insertion order.
pub type IndexMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
/// A hash set that iterates in insertion order.
pub type IndexSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
/// A vector that holds a few items without allocating.
pub type Few<T> = smallvec::SmallVec<[T; 4]>;
