//! Remembers what was worked out from an interned handle.

use std::cell::RefCell;
use std::hash::Hash;
use std::sync::RwLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::Map;

/// A cache for use in `thread_local!`, which needs no lock.
pub struct Memo<K, V>(RefCell<Map<K, V>>);

impl<K: Hash + Eq, V: Copy> Memo<K, V> {
    #[expect(clippy::new_without_default, reason = "`Default` cannot be const")]
    pub const fn new() -> Self {
        Memo(RefCell::new(Map::with_hasher(rustc_hash::FxBuildHasher)))
    }

    /// The value for `key`, computed on first use. `compute` may use this cache too.
    #[inline]
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        if let Some(&known) = self.0.borrow().get(&key) {
            return known;
        }
        let value = compute();
        self.0.borrow_mut().insert(key, value);
        value
    }
}

/// What is worked out once for each interned handle, for use in a `static` that hot code reads.
///
/// A look-up is one load and one comparison while the handle keeps its slot, and takes a lock when it has lost it.
pub struct Facts<V: 'static> {
    slots: [AtomicPtr<(usize, V)>; 1 << SLOT_BITS],
    all: RwLock<Map<usize, &'static (usize, V)>>,
}

const SLOT_BITS: u32 = 13;

impl<V: Sync> Facts<V> {
    #[expect(clippy::new_without_default, reason = "`Default` cannot be const")]
    pub const fn new() -> Self {
        let all = RwLock::new(Map::with_hasher(rustc_hash::FxBuildHasher));
        Facts { slots: [const { AtomicPtr::new(std::ptr::null_mut()) }; 1 << SLOT_BITS], all }
    }

    /// The value for the handle with the given `id`, computed on first use. `compute` may use this cache too.
    #[inline]
    pub fn get(&self, id: usize, compute: impl FnOnce() -> V) -> &'static V {
        let slot = &self.slots[((id as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS)) as usize];
        // SAFETY: a slot is null or points to a leaked entry, which is never changed and was released by its store.
        match unsafe { slot.load(Ordering::Acquire).as_ref() } {
            Some((owner, value)) if *owner == id => value,
            _ => self.fill(slot, id, compute),
        }
    }

    #[cold]
    fn fill(&self, slot: &AtomicPtr<(usize, V)>, id: usize, compute: impl FnOnce() -> V) -> &'static V {
        let known = self.all.read().expect("no panic holds the lock").get(&id).copied();
        let entry = known.unwrap_or_else(|| {
            let entry: &'static (usize, V) = Box::leak(Box::new((id, compute())));
            self.all.write().expect("no panic holds the lock").entry(id).or_insert(entry)
        });
        slot.store(std::ptr::from_ref(entry).cast_mut(), Ordering::Release);
        &entry.1
    }
}
