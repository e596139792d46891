//! Remembers what was worked out from an interned handle.

use std::cell::RefCell;
use std::hash::Hash;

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
