//! Sizes that depend on data, and that no shape bounds. With `--max-size` they are cut to it, and a cell keeps track
//! of whether that changed any.

use super::state::WITHIN_BOUNDS;
use super::{Item, Walk};
use crate::fault::Result;
use hlo::{Dim, Element, Value};

/// A bound this large comes from the range of an integer type, and not from a shape.
const UNLIMITED: i64 = 1 << 30;

impl<'a> Walk<'a> {
    /// Notes that a size was left to run time. In a loop, it may yet turn out to be constant.
    pub fn defer_size(&self) {
        self.deferred_sizes.set(self.deferred_sizes.get() + 1);
    }

    /// A size that a tensor can have; `None` if it depends on data, and neither a shape nor the user bounds it.
    pub fn bounded(&self, size: Dim) -> Option<Dim> {
        if !size.depends_on_data() {
            return Some(size);
        }
        match size.bound() {
            // Where only shapes are wanted, nothing is stored.
            _ if !self.is_whole_program() => Some(self.b.unknown(0)),
            Some(bound) if !bound.known_ge(UNLIMITED) => Some(size.max(0)),
            _ => {
                self.needs_bounds.set(true);
                Some(self.cut(size.max(0), self.options.max_size()?.into()))
            }
        }
    }

    /// For a size whose bound from shapes is far above what it usually is: `--max-size` bounds it too.
    pub fn tightened(&self, size: Dim) -> Dim {
        match self.options.max_size() {
            Some(limit) if size.depends_on_data() => self.cut(size, limit.into()),
            _ => size,
        }
    }

    /// The size, but at most `limit`.
    pub fn cut(&self, size: Dim, limit: Dim) -> Dim {
        if !size.known_le(limit) {
            self.check_bound(self.b.size(Element::S64, size).le(limit));
        }
        size.min(limit)
    }

    /// Makes `within_bounds` false unless a scalar holds.
    pub fn check_bound(&self, holds: Value<'a>) {
        self.write(WITHIN_BOUNDS, Item::Tensor(self.within_bounds() & holds));
    }

    /// Whether no size has been cut so far.
    pub fn within_bounds(&self) -> Value<'a> {
        self.read(WITHIN_BOUNDS).tensor().unwrap_or_else(|| self.b.scalar(Element::Pred, true))
    }

    /// The positions that a mask selects, found only once. Tensors that are selected by one mask thus have one size.
    pub fn selected_by(&self, mask: Value<'a>, find: impl FnOnce() -> Result<Value<'a>>) -> Result<Value<'a>> {
        let known = self.selections.borrow().get(&mask.id()).copied();
        if let Some((_, positions)) = known.filter(|(own, positions)| own.is(mask) && self.b.can_read(positions.dim(0)))
        {
            return Ok(positions);
        }
        let positions = find()?;
        self.selections.borrow_mut().insert(mask.id(), (mask, positions));
        Ok(positions)
    }

    /// Starts to keep track, in the outermost region.
    pub fn watch_bounds(&self) {
        self.write(WITHIN_BOUNDS, Item::Tensor(self.within_bounds()));
    }
}
