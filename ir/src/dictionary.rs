//! Dictionaries of attributes. Ops repeat a few of them, and passes make the same few edits to each, so both are
//! remembered: that is much faster than having MLIR sort and intern the entries.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering;

use melior::ir::attribute::DictionaryAttribute;
use melior::ir::{Attribute, AttributeLike};
use mlir_sys::MlirAttribute;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::cache::Cache;
use crate::{Attr, AttrKey, AttrView, Context, IntoAttr, IntoName, Name, Slot};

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
        let entries: SmallVec<[(Name, Attr); 12]> =
            entries.into_iter().map(|(name, value)| (name.into_name(cx), value)).collect();
        Attr::dict_of(cx, &entries)
    }

    fn dict_of(cx: Context<'s>, entries: &[(Name<'s>, Attr<'s>)]) -> Attr<'s> {
        let make = || {
            let stored = |&(name, value): &(Name, Attr)| (name.stored_in(cx), value.stored_in(cx));
            let entries: SmallVec<[_; 12]> = entries.iter().map(stored).collect();
            cx.hold(Listed { entries: cx.hold_all(&entries), dictionary: Attr::new_dict(cx.stored(), &entries) })
        };
        cx.0.dictionaries.listed.get(FxBuildHasher.hash_one(entries), |known| known.entries == entries, make).dictionary
    }

    fn new_dict(cx: Context<'static>, entries: &[(Name<'static>, Attr<'static>)]) -> Attr<'static> {
        let mut sorted: SmallVec<[_; 12]> = entries.iter().rev().copied().collect();
        sorted.sort_by_key(|entry| entry.0.as_str());
        sorted.dedup_by_key(|entry| entry.0);
        for (name, _) in &sorted {
            name.0.is_in_dictionary.store(true, Ordering::Relaxed);
        }
        let for_mlir: SmallVec<[_; 12]> = sorted.iter().map(|(name, value)| (name.melior(), value.melior())).collect();
        let raw = DictionaryAttribute::new(cx.mlir(), &for_mlir).to_raw();
        Attr::described(cx, raw, || AttrView::Dict(cx.hold_all(&sorted)))
    }

    /// `{}`
    #[inline]
    pub fn empty_dict(cx: Context<'s>) -> Attr<'s> {
        static EMPTY: Slot = Slot::new();
        EMPTY.attr(cx, || Attr::dict_of(cx, &[]))
    }

    /// An op's dictionary. MLIR makes one itself when it copies a module, and leaves the module's name out of it.
    #[inline]
    pub(crate) fn dictionary_from_raw(cx: Context<'s>, raw: MlirAttribute) -> Attr<'s> {
        Attr::described(cx, raw, move || {
            // SAFETY: live handle.
            let dictionary = DictionaryAttribute::try_from(unsafe { Attribute::from_raw(raw) }).expect("a dictionary");
            let entry = |(name, value): (melior::ir::Identifier, Attribute)| {
                let value = Attr::described(cx.stored(), value.to_raw(), || unreachable!("every value is made here"));
                (Name::from_melior(cx.stored(), name), value)
            };
            let entries = (0..dictionary.len()).flat_map(|index| dictionary.element(index)).map(entry);
            AttrView::Dict(cx.hold_all(&entries.collect::<Vec<_>>()))
        })
    }

    /// A dictionary's entries; none for any other attribute.
    #[inline]
    pub fn entries(self) -> &'s [(Name<'s>, Attr<'s>)] {
        if let AttrView::Dict(entries) = self.view() { entries } else { &[] }
    }

    /// A dictionary's entry.
    #[inline(always)]
    pub fn get(self, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        name.check(self.cx());
        if self.0.name_bits & name_bit(name.text()) == 0 {
            return None;
        }
        self.entries().iter().find(|entry| entry.0 == name.text()).map(|entry| entry.1)
    }

    /// This dictionary with one entry set.
    pub fn with(self, name: impl AttrKey<'s>, value: impl IntoAttr<'s>) -> Attr<'s> {
        let cx = self.cx();
        name.check(cx);
        self.edited(name.into_name(cx), Some(value.into_attr(cx)))
    }

    /// This dictionary less one entry.
    #[inline]
    pub fn without(self, name: impl AttrKey<'s>) -> Attr<'s> {
        name.check(self.cx());
        self.entries().iter().find(|entry| entry.0 == name.text()).map_or(self, |&(name, _)| self.edited(name, None))
    }

    /// This dictionary less several entries.
    #[inline]
    pub fn without_all<const N: usize>(self, names: [&'static str; N]) -> Attr<'s> {
        if names.iter().all(|&name| self.get(name).is_none()) {
            return self;
        }
        Attr::dict(self.cx(), self.entries().iter().copied().filter(|entry| !names.contains(&entry.0.as_str())))
    }

    fn edited(self, name: Name<'s>, value: Option<Attr<'s>>) -> Attr<'s> {
        let cx = self.cx();
        let edit = (self.stored_in(cx), name.stored_in(cx), value.map(|value| value.stored_in(cx)));
        let make = || {
            let others = self.entries().iter().copied().filter(|entry| entry.0 != name);
            let result = Attr::dict(cx, others.chain(value.map(|value| (name, value))));
            cx.hold(Edited { edit, result: result.stored_in(cx) })
        };
        cx.0.dictionaries.edited.get(FxBuildHasher.hash_one(edit), |known| known.edit == edit, make).result
    }
}
