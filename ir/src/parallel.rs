//! Parallel work on the IR, in the forms that cannot race.
//!
//! | Form | Each task may |
//! |---|---|
//! | [`Module::change_each_func`], [`Module::change_groups`] | change the functions that it is lent, and see no others |
//! | [`change_both`] | change one of two modules |
//! | [`build_each`] | make new IR, and see no other |
//! | [`read_each`], [`read_ops`], [`read_shares`], [`read_both`] | read all that the caller can, and change nothing |
//!
//! Lent functions are moved into a module of their own, which has the attributes of theirs, so no path of parents and
//! siblings leads from one task to another. Operands and uses could. Those are checked first, and if any does, the
//! tasks run one after another. Of several errors, that of the first task is returned, whatever the threads.

use std::marker::PhantomData;

use mlir_sys::MlirOperation;
use rayon::prelude::*;

use crate::scope::{Access, Lineage, Scope};
use crate::{Attr, Builder, Context, Few, Func, Module, Name, Op, Result, shim};

/// With fewer ops than this beside those of the largest task, another thread would gain nothing.
const WORTHWHILE_OPS: isize = 256;

/// The fewest ops for a share of [`read_shares`], if each takes no more than a look.
pub const FEWEST_SHARED_OPS: usize = 4096;

/// On a module of lent functions, the [`Module::whole_size`] of the one that they are from.
const WHOLE_SIZE: &str = "bridge.whole_size";

/// An op, a function or a module in a form that tasks may share and return. As a key it serves anywhere.
pub struct Sent<'s, H> {
    address: usize,
    cx: Context<'s>,
    /// The scope that had the op when this was made.
    owner: &'s Lineage,
    handle: PhantomData<fn() -> H>,
}

/// [`Op`], [`Func`] or [`Module`].
pub trait Handle<'s>: Copy {
    /// The op itself.
    fn into_op(self) -> Op<'s>;

    /// The inverse of [`Handle::into_op`].
    fn from_op(op: Op<'s>) -> Option<Self>;

    /// This handle, for a task or from one.
    fn sent(self) -> Sent<'s, Self> {
        let (op, cx) = (self.into_op(), self.into_op().cx());
        Sent { address: op.raw().ptr.expose_provenance(), cx, owner: Scope::of(cx).lineage, handle: PhantomData }
    }
}

impl<'s> Handle<'s> for Op<'s> {
    fn into_op(self) -> Op<'s> {
        self
    }

    fn from_op(op: Op<'s>) -> Option<Self> {
        Some(op)
    }
}

impl<'s> Handle<'s> for Func<'s> {
    fn into_op(self) -> Op<'s> {
        self.op()
    }

    fn from_op(op: Op<'s>) -> Option<Self> {
        Func::cast(op)
    }
}

impl<'s> Handle<'s> for Module<'s> {
    fn into_op(self) -> Op<'s> {
        self.op()
    }

    fn from_op(op: Op<'s>) -> Option<Self> {
        Module::cast(op)
    }
}

impl<'s, H: Handle<'s>> Sent<'s, H> {
    /// The handle. Panics unless this code sent it, started the task that did, or is a reading task of such code.
    #[inline]
    #[track_caller]
    pub fn get(self) -> H {
        let current = Scope::of(self.cx).lineage;
        let mut owners = std::iter::successors(Some(self.owner), |owner| owner.parent);
        assert!(owners.any(|owner| std::ptr::eq(owner, current)), "a task has reached for an op that it was not lent");
        self.get_unchecked()
    }

    /// The caller must be the op's owner.
    #[inline]
    fn get_unchecked(self) -> H {
        let op = Op::from_raw(MlirOperation { ptr: std::ptr::with_exposed_provenance_mut(self.address) });
        H::from_op(op).expect("an op keeps its name")
    }
}

impl<H> Clone for Sent<'_, H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H> std::fmt::Debug for Sent<'_, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the op at {:#x}", self.address)
    }
}

impl<H> Copy for Sent<'_, H> {}

impl<H> PartialEq for Sent<'_, H> {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl<H> Eq for Sent<'_, H> {}

impl<H> std::hash::Hash for Sent<'_, H> {
    fn hash<S: std::hash::Hasher>(&self, state: &mut S) {
        self.address.hash(state);
    }
}

/// Maps items in tasks that may read the caller's IR, through [`Sent`] handles.
pub fn read_each<T: Sync, R: Send>(cx: Context, items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let lineage = Scope::of(cx).lineage;
    in_parallel(items, |item| Scope::run(cx, lineage, Access::Read, || work(item)))
}

/// [`read_each`] for ops, functions or modules.
pub fn read_ops<'s, H: Handle<'s>, R: Send>(items: &[H], work: impl Fn(H) -> Result<R> + Sync) -> Result<Vec<R>> {
    let Some(first) = items.first() else { return Ok(Vec::new()) };
    let items: Vec<Sent<H>> = items.iter().map(|item| item.sent()).collect();
    read_each(first.into_op().cx(), &items, |item| work(item.get()))
}

/// [`read_ops`] for work so quick that a task takes a share of the items, in order. A share has at least `fewest`
/// items, so for fewer than twice as many no thread is woken. The work must not depend on where the shares are cut.
pub fn read_shares<'s, H: Handle<'s>, R: Send>(
    items: &[H],
    fewest: usize,
    work: impl Fn(&[H]) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    struct Share<'a, H>(&'a [H]);
    // SAFETY: a share goes only to a task that reads its owner's IR, which could also get each item from a `Sent`.
    unsafe impl<H> Sync for Share<'_, H> {}

    let Some(first) = items.first() else { return Ok(Vec::new()) };
    let count = match rayon::current_num_threads() {
        1 => 1,
        // A thread that starts late, or has other work, then takes fewer.
        threads => (items.len() / fewest).clamp(1, 4 * threads),
    };
    let shares: Vec<Share<H>> = items.chunks(items.len().div_ceil(count)).map(Share).collect();
    read_each(first.into_op().cx(), &shares, |share| work(share.0))
}

/// [`read_shares`] for a quick look at each function.
pub fn skim_funcs<'s, R: Send>(funcs: &[Func<'s>], work: impl Fn(Func<'s>) -> Result<R> + Sync) -> Result<Vec<R>> {
    const FEWEST_FUNCS: usize = 16;
    let skim = |share: &[Func<'s>]| share.iter().copied().map(&work).collect::<Result<Vec<R>>>();
    Ok(read_shares(funcs, FEWEST_FUNCS, skim)?.into_iter().flatten().collect())
}

/// Runs two tasks that read a module.
pub fn read_both<'s, A: Send, B: Send>(
    module: Module<'s>,
    first: impl FnOnce(Module<'s>) -> A + Send,
    second: impl FnOnce(Module<'s>) -> B + Send,
) -> (A, B) {
    let (cx, module) = (module.cx(), module.sent());
    Scope::suspend(|| {
        rayon::join(
            || Scope::run(cx, module.owner, Access::Read, || first(module.get())),
            || Scope::run(cx, module.owner, Access::Read, || second(module.get())),
        )
    })
}

/// Maps items in tasks that start with no IR. They can return what they make as [`Sent`] handles.
pub fn build_each<T: Sync, R: Send>(cx: Context, items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let lender = Scope::of(cx).will_link().lineage;
    cx.0.change_in_parallel(|| in_parallel(items, |item| borrowing(cx, lender, || work(item))))
}

/// Runs two tasks that change one module each.
pub fn change_both<'s, A: Send, B: Send>(
    (one, first): (Module<'s>, impl FnOnce(Module<'s>) -> A + Send),
    (other, second): (Module<'s>, impl FnOnce(Module<'s>) -> B + Send),
) -> (A, B) {
    let cx = one.cx();
    let lender = Scope::of(cx).will_link().lineage;
    let are_outermost = one != other && one.parent_block().is_none() && other.parent_block().is_none();
    let are_apart = are_outermost && ops_beside_largest(&[one, other]).is_some();
    let (one, other) = (one.sent(), other.sent());
    let first = || borrowing(cx, lender, || first(one.get_unchecked()));
    let second = || borrowing(cx, lender, || second(other.get_unchecked()));
    Scope::suspend(
        || if are_apart { cx.0.change_in_parallel(|| rayon::join(first, second)) } else { (first(), second()) },
    )
}

impl<'s> Module<'s> {
    /// The number of functions and other ops in this module or, inside a task, in the one that lent to it.
    pub fn whole_size(self) -> usize {
        let lenders = self.attr(Name::new(self.cx(), WHOLE_SIZE)).and_then(Attr::as_int);
        lenders.map_or_else(|| self.body().ops().count(), |size| size as usize)
    }

    /// Runs a task for each function with a body. A function that a task adds to its module follows the task's own.
    pub fn change_each_func<R: Send>(self, work: impl Fn(Func<'s>) -> Result<R> + Sync) -> Result<Vec<R>> {
        self.change_funcs(&self.funcs(), work)
    }

    /// [`Module::change_each_func`] for some of this module's functions.
    pub fn change_funcs<R: Send>(
        self,
        funcs: &[Func<'s>],
        work: impl Fn(Func<'s>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let groups: Vec<Few<Func>> = funcs.iter().map(|&func| Few::from_elem(func, 1)).collect();
        self.change_groups(&groups, |_, own| work(own.body().first().and_then(Func::cast).expect("it was lent")))
    }

    /// Runs a task for each group of this module's functions, with the group's index and a module that holds it.
    pub fn change_groups<R: Send>(
        self,
        groups: &[Few<Func<'s>>],
        work: impl Fn(usize, Module<'s>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (cx, body) = (self.cx(), self.body());
        let scope = Scope::of(cx).will_change();
        let identities: Vec<Vec<usize>> =
            groups.iter().map(|group| group.iter().map(|func| func.id()).collect()).collect();
        let is_unchanged = !scope.take_links_changed();
        let known_disjoint = scope.disjoint.take().is_some_and(|known| is_unchanged && known == identities);

        let attrs = self.dictionary().with(Name::new(cx, WHOLE_SIZE), self.whole_size() as i64);
        // Each function, with the op that followed it.
        let mut places: Vec<(Op, Option<Op>)> = Vec::new();
        let mut lend = |group: &Few<Func<'s>>| {
            let own = Module::new(cx, self.loc());
            own.set_dictionary(attrs);
            for func in group {
                assert!(func.parent_block() == Some(body), "only a module's own functions can be lent, and only once");
                places.push((func.op(), func.next()));
                func.move_to_end(own.body());
            }
            own
        };
        let modules: Vec<Module> = groups.iter().map(&mut lend).collect();
        let uses_threads = known_disjoint || ops_beside_largest(&modules) >= Some(WORTHWHILE_OPS);
        let tasks: Vec<(usize, Sent<Module>)> = modules.iter().map(|own| own.sent()).enumerate().collect();
        let lender = scope.lineage;
        let run =
            |&(index, own): &(usize, Sent<'s, Module<'s>>)| borrowing(cx, lender, || work(index, own.get_unchecked()));
        let outcome = if uses_threads {
            cx.0.change_in_parallel(|| in_parallel(&tasks, run))
        } else {
            tasks.iter().map(run).collect()
        };

        // In reverse, the op that followed a function is back before that function is. One that was erased only marks
        // its place until then.
        let erased: Vec<Op> = places.iter().map(|place| place.0).filter(|func| func.is_erased()).collect();
        for (func, next) in places.into_iter().rev() {
            next.map_or(Builder::at_end(body), Builder::before).insert(func);
        }
        let has_added = modules.iter().any(|own| own.body().first().is_some());
        for (group, own) in groups.iter().zip(modules) {
            let position = group.last().map_or(Builder::at_end(body), |last| Builder::after(last.op()));
            own.body().ops().for_each(|added| _ = position.insert(added));
        }
        erased.into_iter().for_each(Op::erase);
        // Tasks that share nothing cannot come to share anything.
        if uses_threads && !has_added {
            scope.take_links_changed();
            scope.disjoint.set(Some(identities));
        }
        outcome
    }
}

/// Runs `work` in a scope that owns what it is lent and what it makes.
fn borrowing<R>(cx: Context, lender: &Lineage, work: impl FnOnce() -> R) -> R {
    // SAFETY: every lineage is held by its session, as this one will be.
    let parent = Some(unsafe { &*std::ptr::from_ref(lender) });
    Scope::run(cx, cx.hold(Lineage { parent }), Access::Change, work)
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    Scope::suspend(|| {
        if items.len() < 2 || rayon::current_num_threads() == 1 {
            return items.iter().map(work).collect();
        }
        items.par_iter().map(&work).collect::<Vec<_>>().into_iter().collect()
    })
}

/// The number of ops in all modules but the largest; `None` if two are linked by a value, or there is only one thread.
///
/// It is enough that all but one have no link to anything. Leaving out the largest keeps this cheap for a program that
/// is one large function, so each is counted with a limit that rises until at most one is left.
fn ops_beside_largest(modules: &[Module]) -> Option<isize> {
    if rayon::current_num_threads() == 1 {
        return None;
    }
    let (mut uncounted, mut limit, mut counted) = (modules.to_vec(), WORTHWHILE_OPS, Vec::new());
    while uncounted.len() > 1 {
        let mut larger = Vec::new();
        for module in uncounted {
            // SAFETY: live handle; the function only reads.
            match unsafe { shim::bridgeOperationCountIfClosed(module.raw(), limit) } {
                shim::NOT_CLOSED => return None,
                shim::TOO_LARGE => larger.push(module),
                count => counted.push(count),
            }
        }
        (uncounted, limit) = (larger, limit.saturating_mul(8));
    }
    let largest = if uncounted.is_empty() { counted.iter().copied().max().unwrap_or(0) } else { 0 };
    Some(counted.iter().sum::<isize>() - largest)
}
