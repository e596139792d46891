//! The iterator over an op's operands or results, or a block's arguments.

use std::ops::Range;

/// Like `(0..count).map(get)`, which would get each item that `nth`, `skip`, `last` and `count` pass over.
pub(crate) fn indexed<T>(
    count: usize,
    get: impl Fn(usize) -> T + Clone,
) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone {
    Indexed { indices: 0..count, get }
}

#[derive(Clone)]
struct Indexed<F> {
    indices: Range<usize>,
    get: F,
}

impl<T, F: Fn(usize) -> T> Iterator for Indexed<F> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.indices.next().map(&self.get)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<T> {
        self.indices.nth(skipped).map(&self.get)
    }

    fn last(mut self) -> Option<T> {
        self.next_back()
    }

    fn count(self) -> usize {
        self.indices.len()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl<T, F: Fn(usize) -> T> DoubleEndedIterator for Indexed<F> {
    #[inline]
    fn next_back(&mut self) -> Option<T> {
        self.indices.next_back().map(&self.get)
    }
}

impl<T, F: Fn(usize) -> T> ExactSizeIterator for Indexed<F> {}
