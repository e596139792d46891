//! The process's one MLIR context, and the names interned in it.

use std::cell::RefCell;
use std::fmt;
use std::sync::LazyLock;

use mlir_sys::*;

use crate::Map;
use crate::handle::string_ref;

struct Shared(melior::Context);

// SAFETY: a context with multithreading on, which is the default, locks its own tables.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

static CONTEXT: LazyLock<Shared> = LazyLock::new(|| {
    let context = melior::Context::new();
    // No dialect is loaded, not even `func`: every op then keeps all its attributes in one dictionary.
    context.set_allow_unregistered_dialects(true);
    crate::layout::check(context.to_raw());
    Shared(context)
});

pub(crate) fn melior_context() -> &'static melior::Context {
    &CONTEXT.0
}

#[inline]
pub(crate) fn context() -> MlirContext {
    CONTEXT.0.to_raw()
}

handle! {
    /// An interned name of an op or an attribute.
    Name(MlirIdentifier)
}

impl Name {
    pub fn new(text: &str) -> Name {
        thread_local!(static KNOWN: RefCell<Map<&'static str, Name>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| {
            known.get(text).copied().unwrap_or_else(|| {
                // SAFETY: MLIR copies the text.
                let name = Name::from_raw(unsafe { mlirIdentifierGet(context(), string_ref(text)) });
                known.insert(name.as_str(), name);
                name
            })
        })
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Name {
        Name::new(text)
    }
}

impl PartialEq<&str> for Name {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
