//! The names of ops and attributes.

use std::ffi::c_void;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use melior::ir::Identifier;
use mlir_sys::{MlirIdentifier, mlirIdentifierStr};

use crate::cache::{Entry, Tag};
use crate::handle::bytes_of;
use crate::walk::MadeOps;
use crate::{Context, shim};

interned! {
    /// An interned name.
    Name(NameData)
}

pub(crate) struct NameData {
    raw: MlirIdentifier,
    text: &'static str,
    cx: Context<'static>,
    tag: Tag,
    /// MLIR's description of the ops of this name.
    of_op: OnceLock<*const c_void>,
    pub made_ops: MadeOps,
    /// Whether any dictionary has an entry of this name.
    pub is_in_dictionary: AtomicBool,
}

impl Entry for NameData {
    #[inline]
    fn address(&self) -> usize {
        self.raw.ptr.addr()
    }
}

impl<'s> Name<'s> {
    /// The one name with this text.
    #[inline]
    pub fn new(cx: Context<'s>, text: &str) -> Name<'s> {
        let intern = || Name::entry(cx, Identifier::new(cx.mlir(), text));
        Name(cx.0.names_by_text.by_parts(text, |known| known.text == text, intern))
    }

    #[inline]
    pub(crate) fn from_melior(cx: Context<'s>, name: Identifier) -> Name<'s> {
        Name(Name::entry(cx, name))
    }

    #[inline]
    fn entry(cx: Context, name: Identifier) -> &'static NameData {
        // SAFETY: the context owns the text. melior's own getter would make a slice of the null pointer of an empty one.
        let text = move || unsafe { bytes_of(mlirIdentifierStr(name.to_raw())) };
        cx.0.names.get(cx, name.to_raw().ptr.addr(), move || NameData {
            raw: name.to_raw(),
            text: cx.hold_text(std::str::from_utf8(text()).expect("every name is made from text")),
            cx: cx.stored(),
            tag: Tag::default(),
            of_op: OnceLock::new(),
            made_ops: MadeOps::default(),
            is_in_dictionary: AtomicBool::new(false),
        })
    }

    pub(crate) fn melior(self) -> Identifier<'s> {
        // SAFETY: live handle.
        unsafe { Identifier::from_raw(self.0.raw) }
    }

    #[inline]
    pub(crate) fn of_op(self) -> *const c_void {
        let text = self.0.text;
        *self.0.of_op.get_or_init(|| {
            self.cx().0.op_names.push(self.stored_in(self.cx()));
            // SAFETY: live context; MLIR copies the text.
            unsafe { shim::bridgeOperationName(self.cx().raw(), text.as_ptr(), text.len()) }
        })
    }

    /// [`Name::of_op`], if this session has ever made an op of this name.
    pub(crate) fn of_made_ops(self) -> Option<*const c_void> {
        self.0.of_op.get().copied()
    }

    /// The text.
    #[inline]
    pub fn as_str(self) -> &'s str {
        self.0.text
    }

    /// A number that a dialect keeps with this name. `compute` is called the first time.
    #[inline]
    pub fn tag(self, compute: impl FnOnce() -> u32) -> u32 {
        self.0.tag.get(compute)
    }
}

/// A name, or its text.
pub trait IntoName<'s> {
    /// The name in `cx`.
    fn into_name(self, cx: Context<'s>) -> Name<'s>;
}

impl<'s> IntoName<'s> for Name<'s> {
    #[inline]
    fn into_name(self, _: Context<'s>) -> Name<'s> {
        self
    }
}

impl<'s> IntoName<'s> for &str {
    #[inline]
    fn into_name(self, cx: Context<'s>) -> Name<'s> {
        Name::new(cx, self)
    }
}

/// The name of an attribute: a [`Name`] if it comes from a program, and a `&'static str` if our code spells it.
///
/// A misspelt attribute would just never be found. So where debug assertions are on, as in all tests, what our code
/// spells must be among [`Session::with_attribute_names`](crate::Session::with_attribute_names).
pub trait AttrKey<'s>: IntoName<'s> + Copy + fmt::Display {
    /// The text.
    fn text(self) -> &'s str;

    /// Panics if the name is misspelt.
    #[inline]
    fn check(self, _: Context) {}
}

impl<'s> AttrKey<'s> for Name<'s> {
    #[inline]
    fn text(self) -> &'s str {
        self.as_str()
    }
}

impl<'s> AttrKey<'s> for &'static str {
    #[inline]
    fn text(self) -> &'s str {
        self
    }

    #[inline]
    #[track_caller]
    fn check(self, cx: Context) {
        debug_assert!((cx.0.is_attribute_name)(self), "no attribute is called '{self}'; correct it, or declare it");
    }
}

impl PartialEq<&str> for Name<'_> {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_may_be_empty() {
        crate::Session::new().enter(|cx| assert_eq!(super::Name::new(cx, "").as_str(), ""));
    }
}
