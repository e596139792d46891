//! Where an op came from: a position in a text, the name of a graph node, or both.

use std::fmt;

use mlir_sys::*;

use crate::context::context;
use crate::handle::{collect, string_ref};
use crate::{Attr, Name};

/// Marks the fusion of a location that a text states with the position where it states it.
const READ_AT: &str = "bridge.read_at";

handle! {
    /// An interned location.
    Loc(MlirLocation)
}

/// A place in a text; lines and columns count from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Position {
    pub file: &'static str,
    pub line: u32,
    pub column: u32,
}

/// The parts of a location.
pub enum LocView {
    Unknown,
    File(Position),
    Named(&'static str, Loc),
    CallSite { callee: Loc, caller: Loc },
    Fused(Vec<Loc>, Option<Attr>),
}

impl Loc {
    pub fn unknown() -> Loc {
        // SAFETY: live context.
        Loc::from_raw(unsafe { mlirLocationUnknownGet(context()) })
    }

    pub fn file(file: &str, line: u32, column: u32) -> Loc {
        // SAFETY: MLIR copies the name.
        Loc::from_raw(unsafe { mlirLocationFileLineColGet(context(), string_ref(file), line, column) })
    }

    /// The location of a graph node.
    pub fn node(name: &str) -> Loc {
        Loc::named(name, Loc::unknown())
    }

    pub fn named(name: &str, child: Loc) -> Loc {
        // SAFETY: MLIR copies the name.
        Loc::from_raw(unsafe { mlirLocationNameGet(context(), string_ref(name), child.raw()) })
    }

    pub fn call_site(callee: Loc, caller: Loc) -> Loc {
        // SAFETY: live handles.
        Loc::from_raw(unsafe { mlirLocationCallSiteGet(callee.raw(), caller.raw()) })
    }

    pub fn fused(parts: &[Loc], metadata: Option<Attr>) -> Loc {
        let metadata = metadata.map_or(MlirAttribute { ptr: std::ptr::null() }, Attr::raw);
        // SAFETY: `Loc` has the layout of `MlirLocation`, and MLIR copies the list.
        Loc::from_raw(unsafe { mlirLocationFusedGet(context(), parts.len() as isize, parts.as_ptr().cast(), metadata) })
    }

    /// A location that a text states with `loc(...)`, together with the position of its op in that text.
    pub fn read_at(self, position: Loc) -> Loc {
        Loc::fused(&[position, self], Some(READ_AT.into()))
    }

    /// Undoes [`Loc::read_at`].
    pub fn as_stated(self) -> Loc {
        match self.view() {
            LocView::Fused(parts, Some(marker)) if marker.as_str() == Some(READ_AT) => {
                parts.get(1).copied().unwrap_or_else(Loc::unknown)
            }
            _ => self,
        }
    }

    pub fn view(self) -> LocView {
        let raw = self.raw();
        // SAFETY: each getter follows the test for its kind, and `parts` has room for what MLIR writes.
        unsafe {
            if mlirLocationIsAFileLineColRange(raw) {
                LocView::File(Position {
                    file: Name::from_raw(mlirLocationFileLineColRangeGetFilename(raw)).as_str(),
                    line: mlirLocationFileLineColRangeGetStartLine(raw) as u32,
                    column: mlirLocationFileLineColRangeGetStartColumn(raw) as u32,
                })
            } else if mlirLocationIsAName(raw) {
                let name = Name::from_raw(mlirLocationNameGetName(raw)).as_str();
                LocView::Named(name, Loc::from_raw(mlirLocationNameGetChildLoc(raw)))
            } else if mlirLocationIsACallSite(raw) {
                let callee = Loc::from_raw(mlirLocationCallSiteGetCallee(raw));
                LocView::CallSite { callee, caller: Loc::from_raw(mlirLocationCallSiteGetCaller(raw)) }
            } else if mlirLocationIsAFused(raw) {
                let mut parts = vec![self; mlirLocationFusedGetNumLocations(raw) as usize];
                mlirLocationFusedGetLocations(raw, parts.as_mut_ptr().cast());
                LocView::Fused(parts, Attr::from_nullable(mlirLocationFusedGetMetadata(raw)))
            } else {
                LocView::Unknown
            }
        }
    }

    /// The first position: in the text that the op was read from, if it was.
    pub fn position(self) -> Option<Position> {
        match self.view() {
            LocView::Unknown => None,
            LocView::File(position) => Some(position),
            LocView::Named(_, inner) | LocView::CallSite { callee: inner, .. } => inner.position(),
            LocView::Fused(parts, _) => parts.into_iter().find_map(Loc::position),
        }
    }

    /// The name of the graph node, less the `@function` that TensorFlow appends.
    pub fn node_name(self) -> Option<&'static str> {
        match self.view() {
            LocView::Unknown | LocView::File(_) => None,
            // TensorFlow fuses the node's name with its op, written `MatMul:`.
            LocView::Named(name, _) => name.split('@').next().filter(|name| !name.is_empty() && !name.ends_with(':')),
            LocView::CallSite { callee, .. } => callee.node_name(),
            LocView::Fused(parts, _) => parts.into_iter().find_map(Loc::node_name),
        }
    }
}

/// `loc(...)`, as the text stated it.
impl fmt::Display for Loc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // SAFETY: live handle.
        let text = collect(|callback, out| unsafe { mlirLocationPrint(self.as_stated().raw(), callback, out) });
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Loc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}
