//! A safe, mutable IR over MLIR, with a pass driver and diagnostics.
//!
//! A [`Session`] owns all IR, and frees it when it is dropped. Code works inside [`Session::enter`], on `Copy` handles
//! that compare and hash by identity:
//!
//! ```
//! use ir::{Block, Builder, Loc, Session, Type};
//!
//! let name = Session::new().enter(|cx| {
//!     let block = Block::new(cx, [Type::int(cx, 32)]);
//!     let op = Builder::at_end(block).op("test.use").operands(block.args()).build();
//!     op.name().to_string()
//! });
//! assert_eq!(name, "test.use");
//! ```
//!
//! Three rules make the handles safe, and are the reason behind each `unsafe` block that says "live handle".
//!
//! **No handle outlives its session**, and nothing is freed before that. An erased op is only unlinked, so a handle can
//! be stale ([`Op::is_erased`]) but never dangles.
//!
//! ```compile_fail
//! let mut session = ir::Session::new();
//! let name: &str = session.enter(|cx| ir::Name::new(cx, "kept").as_str());
//! drop(session);
//! println!("{name}");
//! ```
//!
//! **What can change stays on its thread.** [`Op`], [`Value`], [`Block`] and [`Region`] are neither `Send` nor `Sync`.
//!
//! ```compile_fail,E0277
//! ir::Session::new().enter(|cx| {
//!     let module = ir::Module::new(cx, ir::Loc::unknown());
//!     std::thread::scope(|threads| {
//!         threads.spawn(move || module.set_attr("raced", true));
//!         module.set_attr("raced", false);
//!     });
//! });
//! ```
//!
//! Parallel work goes through [`parallel`], which lends each task functions of its own, or lets all tasks read and none
//! write. A task cannot bring in a handle from outside:
//!
//! ```compile_fail,E0277
//! ir::Session::new().enter(|cx| {
//!     let module = ir::Module::new(cx, ir::Loc::unknown());
//!     module.change_each_func(|_| Ok(module.set_attr("raced", true)))
//! });
//! ```
//!
//! **What cannot change may be shared.** [`Type`], [`Attr`], [`Name`] and [`Loc`] may be made and read on any thread.
//! Each knows its session, and using it with another one panics.
//!
//! Addresses differ between runs, so never let the iteration order of a [`Map`] or [`Set`] reach the output; use
//! [`IndexMap`] and [`IndexSet`] for that.

#[macro_use]
mod handle;

mod attr;
mod attr_text;
mod block;
mod builder;
mod cache;
mod composite;
mod dense;
mod diagnostic;
mod dictionary;
mod driver;
mod func;
mod indexed;
mod location;
mod module;
mod name;
mod op;
pub mod parallel;
mod pass;
mod python_line;
mod scope;
mod session;
mod shim;
mod types;
mod value;
mod walk;

pub use attr::{Attr, AttrView, IntoAttr};
pub use attr_text::{write_escaped, write_hexadecimal, write_identifier, write_quoted};
pub use block::{Block, Ops, Region};
pub use builder::{Builder, NewOp, OpName};
pub use cache::Slot;
pub use dense::Dense;
pub use diagnostic::{Diagnostic, Error, Located, Place, Result};
pub use driver::{Driver, Observer, Timings};
pub use func::Func;
pub use location::{Loc, Position};
pub use module::{Module, SymbolTable};
pub use name::{AttrKey, IntoName, Name};
pub use op::{Mapping, Op};
pub use parallel::Sent;
pub use pass::{Options, Pass};
pub use python_line::users_line;
pub use session::{Context, Kept, Session};
pub use types::{DYNAMIC, Float, Signedness, Type, TypeView};
pub use value::{Use, Value};

// The C++ library is linked in, since loading it would take a third of the time of a small run.
#[cfg(target_os = "linux")]
#[link(name = "stdc++", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

// So is the unwinder, which would be one more library to load.
#[cfg(target_os = "linux")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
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
