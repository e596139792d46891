//! Arrays and dictionaries are interned here, and made in MLIR only once an op carries them.
//!
//! Most are never carried: they are steps on the way to an op's attributes, or those of one argument among thousands.
//! In place of a long array, such as that of all arguments' attributes, MLIR gets only a stand-in.

use std::sync::Mutex;

use melior::ir::attribute::{ArrayAttribute, DictionaryAttribute};
use melior::ir::{Attribute, AttributeLike};
use mlir_sys::MlirAttribute;

use crate::attr::{AttrData, Contents};
use crate::dictionary::Entries;
use crate::session::locked;
use crate::{Attr, AttrView, Context, Few, Map, Name, Type};

const MOST_ITEMS_IN_MLIR: usize = 16;
/// No text can name this dialect, so no other attribute is taken for a stand-in.
const LONG_ARRAY: &str = "long array";

type ByItems<T> = Mutex<Map<&'static [T], Attr<'static>>>;

#[derive(Default)]
pub(crate) struct Composites {
    arrays: ByItems<Attr<'static>>,
    dictionaries: ByItems<(Name<'static>, Attr<'static>)>,
}

impl<'s> Attr<'s> {
    pub(crate) fn interned_array(cx: Context<'s>, items: &[Attr<'static>]) -> Attr<'static> {
        intern(cx, &cx.0.composites.arrays, items, AttrView::Array)
    }

    /// The entries must be sorted by name.
    pub(crate) fn interned_dict(cx: Context<'s>, entries: &[(Name<'static>, Attr<'static>)]) -> Attr<'static> {
        intern(cx, &cx.0.composites.dictionaries, entries, AttrView::Dict)
    }

    pub(crate) fn make_in_mlir(self) -> MlirAttribute {
        let cx = self.cx();
        match self.view() {
            AttrView::Array(items) if items.len() > MOST_ITEMS_IN_MLIR => {
                Attr::raw_opaque(LONG_ARRAY, &self.id().to_le_bytes(), Type::none(cx))
            }
            AttrView::Array(items) => {
                ArrayAttribute::new(cx.mlir(), &items.iter().map(|item| item.melior()).collect::<Few<_>>()).to_raw()
            }
            AttrView::Dict(entries) => {
                let entries: smallvec::SmallVec<[_; 12]> =
                    entries.iter().map(|(name, value)| (name.melior(), value.melior())).collect();
                DictionaryAttribute::new(cx.mlir(), &entries).to_raw()
            }
            _ => unreachable!("all other attributes are made in MLIR at once"),
        }
    }

    /// An op's dictionary. MLIR makes one itself when it copies a module, and leaves the module's name out of it.
    #[inline]
    pub(crate) fn dictionary_from_raw(cx: Context<'s>, raw: MlirAttribute) -> Attr<'s> {
        Attr(cx.0.attrs.get_or_find(raw.ptr.addr(), move || {
            // SAFETY: live handle.
            let dictionary = DictionaryAttribute::try_from(unsafe { Attribute::from_raw(raw) }).expect("a dictionary");
            let entry = |(name, value): (melior::ir::Identifier, Attribute)| {
                let value = Attr::described(cx.stored(), value.to_raw(), || unreachable!("every value is made here"));
                (Name::from_melior(cx.stored(), name), value)
            };
            let entries: Entries =
                (0..dictionary.len()).flat_map(|index| dictionary.element(index)).map(entry).collect();
            Attr::interned_dict(cx, &entries).0
        }))
    }
}

fn intern<T: Copy + Eq + std::hash::Hash>(
    cx: Context,
    table: &ByItems<T>,
    items: &[T],
    view: fn(&'static [T]) -> AttrView<'static>,
) -> Attr<'static> {
    let mut table = locked(table);
    if let Some(&known) = table.get(items) {
        return known;
    }
    let items = cx.hold_all(items);
    let new = Attr(cx.hold(AttrData::new(cx, std::ptr::null(), view(items), Contents::None)));
    table.insert(items, new);
    new
}
