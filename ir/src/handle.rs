//! What all handles share: their representation, and strings across the C API.

use mlir_sys::MlirStringRef;

/// Declares a `Copy` wrapper of one of the C API's pointer structs.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($raw:ident)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(std::ptr::NonNull<std::ffi::c_void>);

        // SAFETY: the pointee is never freed, and changes follow the threading rule in the crate's documentation.
        unsafe impl Send for $name {}
        // SAFETY: as for `Send`.
        unsafe impl Sync for $name {}

        impl $name {
            #[inline]
            pub(crate) fn raw(self) -> $raw {
                $raw { ptr: self.0.as_ptr() }
            }

            #[inline]
            pub(crate) fn from_nullable(raw: $raw) -> Option<Self> {
                std::ptr::NonNull::new(raw.ptr as *mut std::ffi::c_void).map(Self)
            }

            #[inline]
            #[track_caller]
            pub(crate) fn from_raw(raw: $raw) -> Self {
                Self::from_nullable(raw).expect(concat!("MLIR gave a null ", stringify!($name)))
            }

            /// The address, for identity only: it differs between runs.
            #[inline]
            pub fn id(self) -> usize {
                self.0.as_ptr() as usize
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
/// The string must live for `'a`; those that the context owns live for ever.
#[inline]
pub(crate) unsafe fn bytes_of<'a>(string: MlirStringRef) -> &'a [u8] {
    // SAFETY: the caller vouches for the lifetime; an empty string may have a null pointer.
    if string.length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(string.data.cast(), string.length) } }
}

/// Collects what one of the C API's printing functions writes.
pub(crate) fn collect(print: impl FnOnce(mlir_sys::MlirStringCallback, *mut std::ffi::c_void)) -> Vec<u8> {
    unsafe extern "C" fn append(piece: MlirStringRef, out: *mut std::ffi::c_void) {
        // SAFETY: `out` is the vector below, and the piece lives during this call.
        unsafe { (*out.cast::<Vec<u8>>()).extend_from_slice(bytes_of(piece)) }
    }
    let mut out = Vec::new();
    print(Some(append), (&raw mut out).cast());
    out
}
