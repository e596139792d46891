//! Where an op came from: a position in a text, the name of a graph node, or both.
//!
//! Nearly every op has a location of its own, so interning them in MLIR gains nothing and takes a tenth of the time
//! of reading. They are plain Rust values instead. MLIR sees each as its unknown location, of which it only ever asks
//! the context.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use mlir_sys::*;

use crate::context::context;
use crate::{Attr, Name, write_quoted};

/// A location. Unlike other handles, it compares by value.
#[derive(Clone, Copy)]
pub struct Loc(&'static Storage);

#[repr(C)]
struct Storage {
    /// All of MLIR's object for the unknown location: the address of the description of its kind.
    as_unknown: usize,
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Unknown,
    File(Position),
    Named(&'static str, Loc),
    CallSite {
        callee: Loc,
        caller: Loc,
    },
    Fused(&'static [Loc], Option<Attr>),
    /// What a text states with `loc(...)`, and where in that text its op is.
    Read {
        stated: Loc,
        at: Loc,
    },
}

/// A place in a text. Lines and columns count from 1, and column 0 stands for a whole line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Position {
    pub file: &'static str,
    pub line: u32,
    pub column: u32,
}

static UNKNOWN: LazyLock<Storage> = LazyLock::new(|| {
    // SAFETY: every attribute starts with that word, and the assertion confirms that MLIR needs no more.
    unsafe {
        let own = Storage { as_unknown: *mlirLocationUnknownGet(context()).ptr.cast(), place: Place::Unknown };
        let raw = MlirLocation { ptr: (&raw const own).cast() };
        assert!(mlirLocationGetContext(raw).ptr == context().ptr, "MLIR lays out its locations differently");
        own
    }
});

impl Loc {
    #[inline]
    fn new(place: Place) -> Loc {
        Loc(Box::leak(Box::new(Storage { as_unknown: UNKNOWN.as_unknown, place })))
    }

    #[inline]
    pub(crate) fn raw(self) -> MlirLocation {
        MlirLocation { ptr: std::ptr::from_ref(self.0).cast() }
    }

    /// # Safety
    /// `raw` must come from [`Loc::raw`].
    #[inline]
    pub(crate) unsafe fn from_raw(raw: MlirLocation) -> Loc {
        // SAFETY: the storage is never freed or changed.
        Loc(unsafe { &*raw.ptr.cast() })
    }

    pub fn unknown() -> Loc {
        Loc(&UNKNOWN)
    }

    #[inline]
    pub fn at(position: Position) -> Loc {
        Loc::new(Place::File(position))
    }

    pub fn file(file: &str, line: u32, column: u32) -> Loc {
        Loc::at(Position { file: Name::new(file).as_str(), line, column })
    }

    /// The location of a graph node.
    pub fn node(name: &str) -> Loc {
        Loc::named(name, Loc::unknown())
    }

    pub fn named(name: &str, child: Loc) -> Loc {
        Loc::new(Place::Named(name.to_owned().leak(), child))
    }

    pub fn call_site(callee: Loc, caller: Loc) -> Loc {
        Loc::new(Place::CallSite { callee, caller })
    }

    /// Unknown parts are dropped, and one part without metadata stands for itself.
    pub fn fused(parts: &[Loc], metadata: Option<Attr>) -> Loc {
        let known: Vec<Loc> = parts.iter().copied().filter(|part| part.0.place != Place::Unknown).collect();
        match (&known[..], metadata) {
            ([], None) => Loc::unknown(),
            (&[only], None) => only,
            _ => Loc::new(Place::Fused(known.leak(), metadata)),
        }
    }

    /// A location that a text states with `loc(...)`, together with the position of its op in that text.
    pub fn read_at(self, position: Loc) -> Loc {
        Loc::new(Place::Read { stated: self, at: position })
    }

    /// Undoes [`Loc::read_at`].
    pub fn as_stated(self) -> Loc {
        if let Place::Read { stated, .. } = self.0.place { stated } else { self }
    }

    /// The first position: in the text that the op was read from, if it was.
    pub fn position(self) -> Option<Position> {
        match self.0.place {
            Place::Unknown => None,
            Place::File(position) => Some(position),
            Place::Named(_, inner) | Place::CallSite { callee: inner, .. } | Place::Read { at: inner, .. } => {
                inner.position()
            }
            Place::Fused(parts, _) => parts.iter().find_map(|part| part.position()),
        }
    }

    /// The line of the user's Python that made the op, if the input holds its stack.
    pub fn python_line(self) -> Option<Position> {
        let mut frames = Vec::new();
        self.push_frames(false, &mut frames);
        crate::users_line(frames)
    }

    /// Adds the positions that the input states, innermost first.
    fn push_frames(self, is_stated: bool, frames: &mut Vec<Position>) {
        match self.0.place {
            Place::File(position) if is_stated => frames.push(position),
            Place::Unknown | Place::File(_) => {}
            Place::Named(_, inner) => inner.push_frames(is_stated, frames),
            // TensorFlow writes a Python stack as a chain of bare positions, and starts it with the outermost.
            Place::CallSite { callee: outer, caller: inner } if inner.is_bare_stack() => {
                inner.push_frames(is_stated, frames);
                outer.push_frames(is_stated, frames);
            }
            Place::CallSite { callee, caller } => {
                callee.push_frames(is_stated, frames);
                caller.push_frames(is_stated, frames);
            }
            Place::Fused(parts, _) => parts.iter().for_each(|part| part.push_frames(is_stated, frames)),
            Place::Read { stated, .. } => stated.push_frames(true, frames),
        }
    }

    fn is_bare_stack(self) -> bool {
        let first = if let Place::CallSite { callee, .. } = self.0.place { callee } else { self };
        matches!(first.0.place, Place::File(_))
    }

    /// The name of the graph node, less the `@function` that TensorFlow appends.
    pub fn node_name(self) -> Option<&'static str> {
        match self.0.place {
            Place::Unknown | Place::File(_) => None,
            // TensorFlow fuses the node's name with its op, written `MatMul:`.
            Place::Named(name, _) => name.split('@').next().filter(|name| !name.is_empty() && !name.ends_with(':')),
            Place::CallSite { callee: inner, .. } | Place::Read { stated: inner, .. } => inner.node_name(),
            Place::Fused(parts, _) => parts.iter().find_map(|part| part.node_name()),
        }
    }
}

impl PartialEq for Loc {
    #[inline]
    fn eq(&self, other: &Loc) -> bool {
        std::ptr::eq(self.0, other.0) || self.0.place == other.0.place
    }
}

impl Eq for Loc {}

impl Hash for Loc {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.place.hash(state);
    }
}

/// `loc(...)`, as the text stated it.
impl fmt::Display for Loc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "loc({})", self.0.place)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quoted = |text: &str| {
            let mut out = Vec::new();
            write_quoted(&mut out, text.as_bytes());
            String::from_utf8(out).expect("escapes leave only ASCII")
        };
        match *self {
            Place::Unknown => f.write_str("unknown"),
            Place::File(Position { file, line, column }) => write!(f, "{}:{line}:{column}", quoted(file)),
            Place::Named(name, child) if child.0.place == Place::Unknown => f.write_str(&quoted(name)),
            Place::Named(name, child) => write!(f, "{}({})", quoted(name), child.0.place),
            Place::CallSite { callee, caller } => write!(f, "callsite({} at {})", callee.0.place, caller.0.place),
            Place::Fused(parts, metadata) => {
                let metadata = metadata.map(|metadata| format!("<{metadata}>")).unwrap_or_default();
                let parts: Vec<_> = parts.iter().map(|part| part.0.place.to_string()).collect();
                write!(f, "fused{metadata}[{}]", parts.join(", "))
            }
            Place::Read { stated, .. } => stated.0.place.fmt(f),
        }
    }
}

impl fmt::Debug for Loc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.column {
            0 => write!(f, "{}:{}", self.file, self.line),
            column => write!(f, "{}:{}:{column}", self.file, self.line),
        }
    }
}
