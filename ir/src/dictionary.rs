//! Dictionaries of attributes. Ops repeat a few of them, and passes make the same few edits to each, so both are
//! remembered: that is much faster than sorting and interning the entries.

use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use crate::cache::Cache;
use crate::{Attr, AttrKey, AttrView, Context, IntoAttr, IntoName, Name, Slot};

pub(crate) type Entries<'s> = SmallVec<[(Name<'s>, Attr<'s>); 12]>;

pub(crate) struct Dictionaries {
    listed: Cache<Listed>,
    edited: Cache<Edited>,
}

/// A dictionary, with the entries that it was asked for, in their order.
struct Listed {
    entries: &'static [(Name<'static>, Attr<'static>)],
    dictionary: Attr<'static>,
}

/// What a dictionary becomes when an entry is set or removed.
struct Edited {
    edit: (Attr<'static>, Name<'static>, Option<Attr<'static>>),
    result: Attr<'static>,
}

impl Dictionaries {
    pub fn new() -> Dictionaries {
        Dictionaries { listed: Cache::new(), edited: Cache::new() }
    }
}

/// One of 64 bits for a name, so that one test finds most names missing from a dictionary. It folds for a literal.
#[inline]
pub(crate) fn name_bit(name: &str) -> u64 {
    let last = name.as_bytes().last().copied().unwrap_or_default();
    1 << ((name.len() + 11 * usize::from(last)) % 64)
}

impl<'s> Attr<'s> {
    /// `{a = 1}`. Of entries with the same name, the last counts.
    pub fn dict(cx: Context<'s>, entries: impl IntoIterator<Item = (impl IntoName<'s>, Attr<'s>)>) -> Attr<'s> {
        let entries: Entries = entries.into_iter().map(|(name, value)| (name.into_name(cx), value)).collect();
        Attr::dict_of(cx, &entries)
    }

    fn dict_of(cx: Context<'s>, entries: &[(Name<'s>, Attr<'s>)]) -> Attr<'s> {
        let make = || {
            let entries = stored_in(cx, entries);
            let mut sorted: Entries = entries.iter().rev().copied().collect();
            sorted.sort_by_key(|entry| entry.0.as_str());
            sorted.dedup_by_key(|entry| entry.0);
            cx.hold(Listed { entries: cx.hold_all(&entries), dictionary: Attr::of_sorted(cx, &sorted) })
        };
        cx.0.dictionaries.listed.by_parts(entries, |known| known.entries == entries, make).dictionary
    }

    fn of_sorted(cx: Context<'s>, entries: &[(Name<'static>, Attr<'static>)]) -> Attr<'static> {
        for (name, _) in entries.iter().filter(|(name, _)| !name.0.is_in_dictionary.load(Ordering::Relaxed)) {
            name.0.is_in_dictionary.store(true, Ordering::Relaxed);
        }
        Attr::interned_dict(cx, entries)
    }

    /// `{}`
    #[inline]
    pub fn empty_dict(cx: Context<'s>) -> Attr<'s> {
        static EMPTY: Slot = Slot::new();
        EMPTY.attr(cx, || Attr::dict_of(cx, &[]))
    }

    /// A dictionary's entries; none for any other attribute.
    #[inline]
    pub fn entries(self) -> &'s [(Name<'s>, Attr<'s>)] {
        if let AttrView::Dict(entries) = self.view() { entries } else { &[] }
    }

    /// A dictionary's entry.
    #[inline(always)]
    pub fn get(self, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        Some(self.entry(name)?.1)
    }

    #[inline(always)]
    fn entry(self, name: impl AttrKey<'s>) -> Option<(Name<'s>, Attr<'s>)> {
        name.check(self.cx());
        if self.0.name_bits & name_bit(name.text()) == 0 {
            return None;
        }
        self.entries().iter().find(|entry| entry.0 == name.text()).copied()
    }

    /// This dictionary with one entry set.
    pub fn with(self, name: impl AttrKey<'s>, value: impl IntoAttr<'s>) -> Attr<'s> {
        let cx = self.cx();
        name.check(cx);
        self.edited(name.into_name(cx), Some(value.into_attr(cx)))
    }

    /// This dictionary less one entry.
    #[inline(always)]
    pub fn without(self, name: impl AttrKey<'s>) -> Attr<'s> {
        self.entry(name).map_or(self, |(name, _)| self.edited(name, None))
    }

    fn edited(self, name: Name<'s>, value: Option<Attr<'s>>) -> Attr<'s> {
        let cx = self.cx();
        let edit = (self.stored_in(cx), name.stored_in(cx), value.map(|value| value.stored_in(cx)));
        let make = || {
            let (_, name, value) = edit;
            let mut entries = stored_in(cx, self.entries());
            entries.retain(|entry| entry.0 != name);
            if let Some(value) = value {
                entries.insert(entries.partition_point(|entry| entry.0.as_str() < name.as_str()), (name, value));
            }
            cx.hold(Edited { edit, result: Attr::of_sorted(cx, &entries) })
        };
        cx.0.dictionaries.edited.by_parts(edit, |known| known.edit == edit, make).result
    }
}

fn stored_in(cx: Context, entries: &[(Name, Attr)]) -> Entries<'static> {
    entries.iter().map(|&(name, value)| (name.stored_in(cx), value.stored_in(cx))).collect()
}
