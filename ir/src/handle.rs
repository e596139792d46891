//! What handles share: their two representations, and strings across the C API.

use mlir_sys::MlirStringRef;

/// Declares a handle to a part of the IR that can change. It is one of the C API's pointers, and stays on its thread.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($raw:ident, $melior:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name<'s>(std::ptr::NonNull<std::ffi::c_void>, std::marker::PhantomData<crate::Context<'s>>);

        impl<'s> $name<'s> {
            #[inline]
            pub(crate) fn raw(self) -> $raw {
                $raw { ptr: self.0.as_ptr() }
            }

            #[inline]
            pub(crate) fn melior(self) -> $melior {
                // SAFETY: live handle.
                unsafe { <$melior>::from_raw(self.raw()) }
            }

            /// `raw` must be null, or belong to the current scope.
            #[inline]
            pub(crate) fn from_nullable(raw: $raw) -> Option<Self> {
                Some(Self(std::ptr::NonNull::new(raw.ptr as *mut std::ffi::c_void)?, std::marker::PhantomData))
            }

            #[inline]
            #[track_caller]
            pub(crate) fn from_raw(raw: $raw) -> Self {
                Self::from_nullable(raw).expect(concat!("MLIR gave a null ", stringify!($name)))
            }

            /// The session that this belongs to.
            #[inline]
            pub fn cx(self) -> crate::Context<'s> {
                // SAFETY: a handle is used only in the scope that it came from.
                unsafe { crate::scope::Scope::current() }.cx
            }

            /// The address, for identity only: it differs between runs.
            #[inline]
            pub fn id(self) -> usize {
                self.0.as_ptr() as usize
            }
        }
    };
}

/// Declares a handle to something that a session holds once and never changes.
macro_rules! interned {
    ($(#[$doc:meta])* $name:ident($data:ident)) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'s>(pub(crate) &'s $data);

        // SAFETY: the fields are written once or are atomic, and point into a session, which locks its own tables.
        unsafe impl Sync for $data {}

        impl<'s> $name<'s> {
            /// The session that this belongs to.
            #[inline]
            pub fn cx(self) -> crate::Context<'s> {
                self.0.cx
            }

            /// The address, for identity only: it differs between runs.
            #[inline]
            pub fn id(self) -> usize {
                std::ptr::from_ref(self.0).addr()
            }

            /// This handle, for storing in something that `cx` owns.
            #[inline]
            #[track_caller]
            pub(crate) fn stored_in(self, cx: crate::Context) -> $name<'static> {
                assert!(self.cx() == cx, concat!("this ", stringify!($name), " belongs to another session"));
                // SAFETY: the session that stores the handle also owns what it points to.
                $name(unsafe { &*std::ptr::from_ref(self.0) })
            }
        }

        impl PartialEq for $name<'_> {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self.0, other.0)
            }
        }

        impl Eq for $name<'_> {}

        impl std::hash::Hash for $name<'_> {
            #[inline]
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.id().hash(state);
            }
        }
    };
}

#[inline]
pub(crate) fn string_ref(bytes: &(impl AsRef<[u8]> + ?Sized)) -> MlirStringRef {
    let bytes = bytes.as_ref();
    MlirStringRef { data: bytes.as_ptr().cast(), length: bytes.len() }
}

/// # Safety
/// The string must live for `'a`.
#[inline]
pub(crate) unsafe fn bytes_of<'a>(string: MlirStringRef) -> &'a [u8] {
    // SAFETY: the caller vouches for the lifetime; an empty string may have a null pointer.
    if string.length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(string.data.cast(), string.length) } }
}

/// Collects what one of the C API's printing functions writes. melior's `Display` would refuse text that is not UTF-8.
pub(crate) fn collect(print: impl FnOnce(mlir_sys::MlirStringCallback, *mut std::ffi::c_void)) -> Vec<u8> {
    unsafe extern "C" fn append(piece: MlirStringRef, out: *mut std::ffi::c_void) {
        // SAFETY: `out` is the vector below, and the piece lives during this call.
        unsafe { (*out.cast::<Vec<u8>>()).extend_from_slice(bytes_of(piece)) }
    }
    let mut out = Vec::new();
    print(Some(append), (&raw mut out).cast());
    out
}
