//! The tables in which a session finds what it already holds. Hot look-ups take no lock.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use rustc_hash::FxBuildHasher;

use crate::attr::AttrData;
use crate::session::locked;
use crate::{Attr, Context, Map, Type};

const SLOT_BITS: u32 = 12;
const SLOTS: usize = 1 << SLOT_BITS;

/// Remembers one entry for each of a fixed number of hashes.
pub(crate) struct Cache<T>(Box<[AtomicPtr<T>; SLOTS]>);

impl<T: 'static> Cache<T> {
    pub fn new() -> Self {
        // SAFETY: zero bits are a null pointer.
        Cache(unsafe { Box::new_zeroed().assume_init() })
    }

    /// The remembered entry if it is the wanted one, and otherwise the one that `find` gives.
    #[inline]
    pub fn by_parts(
        &self,
        parts: impl Hash,
        is_wanted: impl FnOnce(&T) -> bool,
        find: impl FnOnce() -> &'static T,
    ) -> &'static T {
        self.by_hash(FxBuildHasher.hash_one(parts), is_wanted, find)
    }

    #[inline]
    fn by_hash(&self, hash: u64, is_wanted: impl FnOnce(&T) -> bool, find: impl FnOnce() -> &'static T) -> &'static T {
        let slot = &self.0[(hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS)) as usize];
        // SAFETY: a slot is null, or points to an entry of this session that its store released.
        match unsafe { slot.load(Ordering::Acquire).as_ref() } {
            Some(entry) if is_wanted(entry) => entry,
            _ => Self::fill(slot, find),
        }
    }

    #[cold]
    #[inline(never)]
    fn fill(slot: &AtomicPtr<T>, find: impl FnOnce() -> &'static T) -> &'static T {
        let entry = find();
        slot.store(std::ptr::from_ref(entry).cast_mut(), Ordering::Release);
        entry
    }
}

/// Our entry for something of MLIR's that an address identifies.
pub(crate) trait Entry: 'static {
    fn address(&self) -> usize;
}

/// The one entry for each of MLIR's objects of a kind.
pub(crate) struct Interned<T: 'static> {
    recent: Cache<T>,
    all: Mutex<Map<usize, &'static T>>,
}

impl<T: Entry> Interned<T> {
    pub fn new() -> Self {
        Interned { recent: Cache::new(), all: Mutex::default() }
    }

    /// `describe` is called if the object has no entry yet, and may use this table.
    #[inline]
    pub fn get(&self, cx: Context, address: usize, describe: impl FnOnce() -> T) -> &'static T {
        self.get_or_find(address, || cx.hold(describe()))
    }

    /// [`Interned::get`], for an entry that the session holds already.
    #[inline]
    pub fn get_or_find(&self, address: usize, find: impl FnOnce() -> &'static T) -> &'static T {
        let look_up = move || {
            let known = locked(&self.all).get(&address).copied();
            known.unwrap_or_else(|| self.insert(address, find()))
        };
        self.recent.by_hash(address as u64, |entry| entry.address() == address, look_up)
    }

    /// Returns the object's entry, which is that of another thread if it was faster.
    pub fn insert(&self, address: usize, entry: &'static T) -> &'static T {
        locked(&self.all).entry(address).or_insert(entry)
    }
}

/// A `static` that stands for an attribute or a type which each session makes once. It holds only a number.
pub struct Slot(AtomicUsize);

/// What a session has made for each [`Slot`].
pub(crate) struct Slots(Cache<AttrData>);

impl Slots {
    pub fn new() -> Slots {
        Slots(Cache::new())
    }
}

impl Slot {
    /// A slot unlike any other.
    #[expect(clippy::new_without_default, reason = "`Default` cannot be const")]
    pub const fn new() -> Slot {
        Slot(AtomicUsize::new(usize::MAX))
    }

    /// The attribute that `make` gave the first time that this session asked.
    #[inline]
    pub fn attr<'s>(&self, cx: Context<'s>, make: impl FnOnce() -> Attr<'s>) -> Attr<'s> {
        let slot = cx.0.slots.0.0.get(self.0.load(Ordering::Relaxed));
        // SAFETY: as in `Cache::by_hash`.
        match slot.and_then(|slot| unsafe { slot.load(Ordering::Acquire).as_ref() }) {
            Some(known) => Attr(known),
            None => self.fill(cx, make),
        }
    }

    /// The type that `make` gave the first time that this session asked.
    #[inline]
    pub fn ty<'s>(&self, cx: Context<'s>, make: impl FnOnce() -> Type<'s>) -> Type<'s> {
        self.attr(cx, || Attr::of(cx, make())).as_type().expect("a slot holds a type, or else an attribute")
    }

    #[cold]
    fn fill<'s>(&self, cx: Context<'s>, make: impl FnOnce() -> Attr<'s>) -> Attr<'s> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        if self.0.load(Ordering::Relaxed) == usize::MAX {
            // If two threads do this, the earlier number goes unused.
            self.0.store(COUNT.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
        }
        let attr = make();
        if let Some(slot) = cx.0.slots.0.0.get(self.0.load(Ordering::Relaxed)) {
            slot.store(std::ptr::from_ref(attr.stored_in(cx).0).cast_mut(), Ordering::Release);
        }
        attr
    }
}

/// A number that a dialect works out once for a name or a type, such as the kind of an op.
#[derive(Default)]
pub(crate) struct Tag(AtomicUsize);

impl Tag {
    #[inline]
    pub fn get(&self, compute: impl FnOnce() -> u32) -> u32 {
        match self.0.load(Ordering::Relaxed).checked_sub(1) {
            Some(known) => known as u32,
            None => self.fill(compute),
        }
    }

    #[cold]
    #[inline(never)]
    fn fill(&self, compute: impl FnOnce() -> u32) -> u32 {
        let tag = compute();
        self.0.store(tag as usize + 1, Ordering::Relaxed);
        tag
    }
}
