//! The owner of all IR.
//!
//! Inside this crate, what a session holds refers to its other contents as `'static`. No such reference leaves the
//! crate: each is handed out through a handle, whose lifetime shortens it.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use bumpalo::Bump;
use bytes::Bytes;
use mlir_sys::*;

use crate::attr::AttrData;
use crate::cache::{Cache, Interned, Slots};
use crate::composite::Composites;
use crate::dictionary::Dictionaries;
use crate::location::Locations;
use crate::name::NameData;
use crate::scope::{Access, Lineage, Loose, Scope};
use crate::types::TypeData;
use crate::{Attr, Diagnostic, Error, IndexMap, Map, Module, Name, Op, shim};

/// Even a small program needs most of this.
const FIRST_ARENA_BYTES: usize = 256 << 10;

/// An MLIR context with everything that is made in it, and the warnings about that. Dropping it frees all of them.
pub struct Session(Arc<Shared>);

/// A session, as the code inside [`Session::enter`] sees it. It makes types and attributes, on any thread.
#[derive(Clone, Copy)]
pub struct Context<'s>(pub(crate) &'s Shared);

/// A module that is kept from one [`Session::enter`] to the next.
#[derive(Clone, Copy)]
pub struct Kept {
    session: u64,
    address: usize,
}

pub(crate) struct Shared {
    pub mlir: melior::Context,
    /// Differs from that of every other session of the process.
    number: u64,
    arena: Mutex<Bump>,
    pub names: Interned<NameData>,
    pub names_by_text: Cache<NameData>,
    /// The name of each op that was ever made.
    pub op_names: boxcar::Vec<Name<'static>>,
    pub types: Interned<TypeData>,
    pub types_by_parts: Cache<TypeData>,
    pub attrs: Interned<AttrData>,
    pub attrs_by_parts: Cache<AttrData>,
    pub composites: Composites,
    pub dictionaries: Dictionaries,
    pub slots: Slots,
    answers: Mutex<Map<Box<[usize]>, Option<Attr<'static>>>>,
    pub locations: Locations,
    /// The elements of constants. Each is boxed so that it stays where it is.
    #[expect(clippy::vec_box)]
    buffers: Mutex<Vec<Box<Bytes>>>,
    /// Every op and block that has ever been outside any other.
    pub loose: Mutex<Vec<Loose>>,
    warnings: Mutex<Vec<Diagnostic>>,
    root: Lineage,
    /// How many sets of tasks that change the IR are running on several threads.
    parallel_changes: AtomicUsize,
    pub is_attribute_name: fn(&str) -> bool,
}

// SAFETY: an MLIR context with multithreading on locks its own tables, and each other field has a lock or is atomic.
// The ops in `loose` are touched only when the session is dropped.
unsafe impl Sync for Shared {}
// SAFETY: nothing in a session depends on the thread that made it.
unsafe impl Send for Shared {}

impl Session {
    /// An empty session.
    pub fn new() -> Session {
        Session::with_attribute_names(|_| true)
    }

    /// An empty session for a dialect that knows its attributes. See [`AttrKey`](crate::AttrKey).
    pub fn with_attribute_names(is_attribute_name: fn(&str) -> bool) -> Session {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let mlir = melior::Context::new_with_threading(true);
        // No dialect is loaded, not even `func`: every op then keeps all its attributes in one dictionary.
        mlir.set_allow_unregistered_dialects(true);
        Session(Arc::new(Shared {
            mlir,
            number: COUNT.fetch_add(1, Ordering::Relaxed),
            arena: Mutex::new(Bump::with_capacity(FIRST_ARENA_BYTES)),
            names: Interned::new(),
            names_by_text: Cache::new(),
            op_names: boxcar::Vec::new(),
            types: Interned::new(),
            types_by_parts: Cache::new(),
            attrs: Interned::new(),
            attrs_by_parts: Cache::new(),
            composites: Composites::default(),
            dictionaries: Dictionaries::new(),
            slots: Slots::new(),
            answers: Mutex::default(),
            locations: Locations::new(),
            buffers: Mutex::default(),
            loose: Mutex::default(),
            warnings: Mutex::default(),
            root: Lineage { parent: None },
            parallel_changes: AtomicUsize::new(0),
            is_attribute_name,
        }))
    }

    /// Runs code that makes, reads and changes this session's IR. It must be `Send` so that it cannot bring in the ops
    /// of another session.
    pub fn enter<R>(&mut self, work: impl for<'s> FnOnce(Context<'s>) -> R + Send) -> R {
        let cx = Context(&self.0);
        Scope::run(cx, &self.0.root, Access::Change, || work(cx))
    }

    /// Leaves this session's memory to the end of the process, which frees it faster than dropping would.
    pub fn never_free(&mut self) {
        std::mem::forget(Arc::clone(&self.0));
    }

    /// The warnings so far, in an order that does not depend on threads. Those that say the same of several ops are
    /// given once, at the first of them and with a count.
    pub fn take_warnings(&mut self) -> Vec<Diagnostic> {
        let mut warnings = std::mem::take(&mut *locked(&self.0.warnings));
        warnings.sort_by_cached_key(|warning| (warning.place.position.clone(), warning.sentence()));
        // An op warns again at each call of its function.
        warnings.dedup_by(|a, b| a.place == b.place && a.place != Default::default() && a.message == b.message);
        let mut alike: IndexMap<String, (Diagnostic, usize)> = IndexMap::default();
        for warning in warnings {
            alike.entry(warning.message.clone()).or_insert((warning, 0)).1 += 1;
        }
        let counted = |(mut first, count): (Diagnostic, usize)| {
            if count > 1 && first.op.is_some() {
                first.message += &format!(" ({count} ops in all)");
            }
            first
        };
        alike.into_values().map(counted).collect()
    }
}

impl Default for Session {
    fn default() -> Session {
        Session::new()
    }
}

impl Shared {
    /// Must surround tasks that change the IR on several threads.
    pub fn change_in_parallel<R>(&self, run_tasks: impl FnOnce() -> R) -> R {
        // Starting and joining a task orders these counts. After a panic the count stays up, which is only slower.
        self.parallel_changes.fetch_add(1, Ordering::Relaxed);
        let outcome = run_tasks();
        self.parallel_changes.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    /// Whether another thread may be changing ops that are outside the caller's scope.
    pub fn is_changed_in_parallel(&self) -> bool {
        self.parallel_changes.load(Ordering::Relaxed) > 0
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut roots = std::mem::take(&mut *locked(&self.loose));
        roots.sort_unstable();
        roots.dedup();
        // SAFETY: no handle is left. Each op and block is in exactly one root, which is destroyed once. A root may use
        // the values of another, so all uses go first.
        unsafe {
            roots.retain(|root| match *root {
                Loose::Op(ptr) => mlirOperationGetBlock(MlirOperation { ptr }).ptr.is_null(),
                Loose::Block(ptr) => mlirBlockGetParentRegion(MlirBlock { ptr }).ptr.is_null(),
            });
            for &root in &roots {
                match root {
                    Loose::Op(ptr) => shim::bridgeOperationDropAllReferences(MlirOperation { ptr }),
                    Loose::Block(ptr) => shim::bridgeBlockDropAllReferences(MlirBlock { ptr }),
                }
            }
            for root in roots {
                match root {
                    Loose::Op(ptr) => drop(melior::ir::Operation::from_raw(MlirOperation { ptr })),
                    Loose::Block(ptr) => drop(melior::ir::Block::from_raw(MlirBlock { ptr })),
                }
            }
        }
    }
}

impl<'s> Context<'s> {
    /// Records a warning, for [`Session::take_warnings`].
    pub fn warn(self, warning: Error) {
        locked(&self.0.warnings).extend_from_slice(warning.diagnostics());
    }

    /// What `answer` gave the first time that this session was asked the question, which is made of the `id`s of names,
    /// types and attributes.
    pub fn remembered(self, question: &[usize], answer: impl FnOnce() -> Option<Attr<'s>>) -> Option<Attr<'s>> {
        if let Some(&known) = locked(&self.0.answers).get(question) {
            return known;
        }
        let answer = answer().map(|answer| answer.stored_in(self));
        locked(&self.0.answers).insert(question.into(), answer);
        answer
    }

    /// A token that [`Context::module`] turns back into the module, in this or a later [`Session::enter`].
    pub fn keep(self, module: Module<'s>) -> Kept {
        assert!(module.cx() == self, "the module belongs to another session");
        Kept { session: self.0.number, address: module.raw().ptr.expose_provenance() }
    }

    /// The module that was kept. Panics in a parallel task, and for the token of another session.
    #[track_caller]
    pub fn module(self, kept: Kept) -> Module<'s> {
        let is_root = std::ptr::eq(Scope::of(self).lineage, &self.0.root);
        assert!(is_root && kept.session == self.0.number, "the module was not kept for this code");
        let ptr: *mut c_void = std::ptr::with_exposed_provenance_mut(kept.address);
        Module::cast(Op::from_raw(MlirOperation { ptr })).expect("only modules are kept")
    }

    #[inline]
    pub(crate) fn mlir(self) -> &'s melior::Context {
        &self.0.mlir
    }

    #[inline]
    pub(crate) fn raw(self) -> MlirContext {
        self.0.mlir.to_raw()
    }

    /// This context, for storing in something that it owns.
    #[inline]
    pub(crate) fn stored(self) -> Context<'static> {
        // SAFETY: see the top of the file.
        Context(unsafe { &*std::ptr::from_ref(self.0) })
    }

    /// Keeps a value for as long as the session. Its destructor does not run.
    pub(crate) fn hold<T>(self, value: T) -> &'static T {
        // SAFETY: the arena never moves or frees a value before the session goes.
        unsafe { &*std::ptr::from_ref(locked(&self.0.arena).alloc(value)) }
    }

    pub(crate) fn hold_all<T: Copy>(self, items: &[T]) -> &'static [T] {
        // SAFETY: as in `hold`.
        unsafe { &*std::ptr::from_ref(locked(&self.0.arena).alloc_slice_copy(items)) }
    }

    pub(crate) fn hold_text(self, text: &str) -> &'static str {
        // SAFETY: as in `hold`.
        unsafe { &*std::ptr::from_ref(locked(&self.0.arena).alloc_str(text)) }
    }

    /// Keeps a buffer for as long as the session, and gives it a number that no other has.
    pub(crate) fn hold_buffer(self, data: Bytes) -> (&'static Bytes, usize) {
        let mut buffers = locked(&self.0.buffers);
        buffers.push(Box::new(data));
        let number = buffers.len() - 1;
        // SAFETY: the box is neither changed nor dropped before the session goes.
        (unsafe { &*std::ptr::from_ref(&*buffers[number]) }, number)
    }
}

impl PartialEq for Context<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

/// Each lock guards a list or a table that a panic leaves whole.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
