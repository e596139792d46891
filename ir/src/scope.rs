//! What the code on one thread may do to the IR, at this moment.
//!
//! [`crate::Session::enter`] and each task of [`crate::parallel`] run in a scope. Their closures are `Send` or `Sync`
//! and ops are not, so every op in reach of some code came from the scope that is current while that code runs.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use crate::Context;
use crate::session::locked;

thread_local! {
    static CURRENT: Cell<*const Scope<'static>> = const { Cell::new(std::ptr::null()) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Other threads may be reading the same IR.
    Read,
    /// No other thread can reach this scope's IR.
    Change,
}

/// The identity of the owner of some IR, with the owner that lent it. Scopes that only read share their parent's.
pub(crate) struct Lineage {
    pub parent: Option<&'static Lineage>,
}

/// An op or a block that may have no parent to free it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loose {
    Op(*mut c_void),
    Block(*mut c_void),
}

pub(crate) struct Scope<'s> {
    pub cx: Context<'s>,
    pub lineage: &'s Lineage,
    pub access: Access,
    loose: RefCell<Vec<Loose>>,
    /// The groups of functions that were last found to share no value, unless an operand or a place has changed since.
    pub disjoint: Cell<Option<Vec<Vec<usize>>>>,
    links_changed: Cell<bool>,
}

impl<'s> Scope<'s> {
    /// Runs `work` in a new scope.
    pub fn run<R>(cx: Context<'s>, lineage: &'s Lineage, access: Access, work: impl FnOnce() -> R) -> R {
        let (loose, disjoint, links_changed) = Default::default();
        let scope = Scope { cx, lineage, access, loose, disjoint, links_changed };
        let _current = Current::set(std::ptr::from_ref(&scope).cast());
        work()
    }

    /// Runs `work` in no scope. While it waits for its tasks, this thread may be given unrelated jobs.
    pub fn suspend<R>(work: impl FnOnce() -> R) -> R {
        let _current = Current::set(std::ptr::null());
        work()
    }

    /// # Safety
    /// The caller must hold an op, a value, a block or a region of lifetime `'s`, and not keep the result.
    #[inline]
    pub unsafe fn current() -> &'s Scope<'s> {
        // SAFETY: that handle came from the current scope, which therefore exists.
        unsafe { &*CURRENT.get().cast() }
    }

    /// The current scope, which must be one of `cx`. The result must not be kept.
    #[inline]
    #[track_caller]
    pub fn of(cx: Context<'s>) -> &'s Scope<'s> {
        // SAFETY: the pointer is null, or is to a scope that lives further up this thread's stack.
        let scope = unsafe { CURRENT.get().cast::<Scope<'s>>().as_ref() };
        scope.filter(|scope| scope.cx == cx).expect("this thread is not working on that session's ops")
    }

    /// The session of the current scope, if there is one, for the length of a call.
    pub fn with_context(work: impl FnOnce(Option<Context>)) {
        // SAFETY: as in `of`.
        work(unsafe { CURRENT.get().as_ref() }.map(|scope| scope.cx));
    }

    /// Must precede each change to the IR.
    #[inline]
    #[track_caller]
    pub fn will_change(&self) -> &Self {
        assert!(self.access == Access::Change, "a task that may only read has tried to change the IR");
        self
    }

    /// Must precede each change to an operand, or to the place of an op or a block.
    #[inline]
    #[track_caller]
    pub fn will_link(&self) -> &Self {
        self.links_changed.set(true);
        self.will_change()
    }

    /// Whether [`Scope::will_link`] has been called since the last call of this.
    pub fn take_links_changed(&self) -> bool {
        self.links_changed.take()
    }

    /// Must be told of each op and block that is left without a parent.
    #[inline]
    pub fn let_loose(&self, loose: Loose) {
        self.loose.borrow_mut().push(loose);
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        if !self.loose.get_mut().is_empty() {
            locked(&self.cx.0.loose).append(self.loose.get_mut());
        }
    }
}

/// Puts the earlier scope back, also after a panic.
struct Current(*const Scope<'static>);

impl Current {
    fn set(scope: *const Scope<'static>) -> Current {
        Current(CURRENT.replace(scope))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}
