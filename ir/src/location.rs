//! Where an op came from: a position in a text, the name of a graph node, or both.
//!
//! Locations are plain Rust values that the session holds, in a table beside the ops. They hardly ever repeat, and MLIR
//! would take longer to intern one than to make its op.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::cache::{Entry, Interned};
use crate::{Attr, Context, Name, Op, write_quoted};

/// A location. Unlike other handles, it compares by value.
#[derive(Clone, Copy)]
pub struct Loc<'s>(&'s Storage);

struct Storage {
    /// `None` for the unknown location, which serves every session.
    cx: Option<Context<'static>>,
    form: Form,
}

/// No two ops start closer together; `shim.cc` asserts it.
const LEAST_OP_BYTES: usize = 64;
const PAGE_BYTES: usize = 16 << 10;

/// The location of each op, by its address, which no other op of the session ever has. Ops that are near each other in
/// memory have their locations near each other too, which a hash map would scatter.
pub(crate) struct Locations(Interned<Page>);

/// The locations of the ops in one range of addresses.
struct Page {
    number: usize,
    slots: [AtomicPtr<Storage>; PAGE_BYTES / LEAST_OP_BYTES],
}

impl Entry for Page {
    #[inline]
    fn address(&self) -> usize {
        self.number
    }
}

impl Locations {
    pub fn new() -> Locations {
        Locations(Interned::new())
    }

    #[inline]
    pub fn of(&self, op: Op) -> Loc<'static> {
        // SAFETY: a slot is null, or holds what `set` stored, which lives as long as the session.
        Loc(unsafe { self.slot(op).load(Ordering::Acquire).as_ref() }.unwrap_or(&UNKNOWN))
    }

    #[inline]
    pub fn set(&self, op: Op, loc: Loc) {
        self.slot(op).store(std::ptr::from_ref(loc.stored_in(op.cx()).0).cast_mut(), Ordering::Release);
    }

    #[inline]
    fn slot(&self, op: Op) -> &AtomicPtr<Storage> {
        let number = op.id() / PAGE_BYTES;
        let page = self.0.get(op.cx(), number, || Page { number, slots: [const { AtomicPtr::new(null_mut()) }; _] });
        &page.slots[op.id() % PAGE_BYTES / LEAST_OP_BYTES]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Unknown,
    File {
        file: Name<'static>,
        line: u32,
        column: u32,
    },
    Named(&'static str, Loc<'static>),
    CallSite {
        callee: Loc<'static>,
        caller: Loc<'static>,
    },
    Fused(&'static [Loc<'static>], Option<Attr<'static>>),
    /// What a text states with `loc(...)`, and where in that text its op is.
    Read {
        stated: Loc<'static>,
        at: Loc<'static>,
    },
}

/// A place in a text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Position {
    /// The name of the text.
    pub file: Arc<str>,
    /// Counts from 1.
    pub line: u32,
    /// Counts from 1, and is 0 for a whole line.
    pub column: u32,
}

static UNKNOWN: Storage = Storage { cx: None, form: Form::Unknown };

impl<'s> Loc<'s> {
    #[inline]
    fn new(cx: Context<'s>, form: Form) -> Loc<'s> {
        Loc(cx.hold(Storage { cx: Some(cx.stored()), form }))
    }

    /// This location, for storing in something that `cx` owns.
    #[inline]
    #[track_caller]
    fn stored_in(self, cx: Context) -> Loc<'static> {
        assert!(self.0.cx.is_none_or(|own| own == cx), "this location belongs to another session");
        // SAFETY: the session that stores the location also owns it, or else it is a static.
        Loc(unsafe { &*std::ptr::from_ref(self.0) })
    }

    /// The location of an op whose origin is not known.
    pub fn unknown() -> Loc<'s> {
        Loc(&UNKNOWN)
    }

    /// A position in a text.
    #[inline]
    pub fn file(file: Name<'s>, line: u32, column: u32) -> Loc<'s> {
        Loc::new(file.cx(), Form::File { file: file.stored_in(file.cx()), line, column })
    }

    /// [`Loc::file`], from a position that no session holds.
    pub fn at(cx: Context<'s>, position: &Position) -> Loc<'s> {
        Loc::file(Name::new(cx, &position.file), position.line, position.column)
    }

    /// The location of a graph node.
    pub fn node(cx: Context<'s>, name: &str) -> Loc<'s> {
        Loc::named(cx, name, Loc::unknown())
    }

    /// A graph node at another location.
    pub fn named(cx: Context<'s>, name: &str, child: Loc<'s>) -> Loc<'s> {
        Loc::new(cx, Form::Named(cx.hold_text(name), child.stored_in(cx)))
    }

    /// An op of a function, at one call of that function.
    pub fn call_site(cx: Context<'s>, callee: Loc<'s>, caller: Loc<'s>) -> Loc<'s> {
        Loc::new(cx, Form::CallSite { callee: callee.stored_in(cx), caller: caller.stored_in(cx) })
    }

    /// Unknown parts are dropped, and one part without metadata stands for itself.
    pub fn fused(cx: Context<'s>, parts: &[Loc<'s>], metadata: Option<Attr<'s>>) -> Loc<'s> {
        let known = parts.iter().filter(|part| part.0.form != Form::Unknown);
        let known: Vec<Loc> = known.map(|part| part.stored_in(cx)).collect();
        match (&known[..], metadata) {
            ([], None) => Loc::unknown(),
            (&[only], None) => only,
            _ => Loc::new(cx, Form::Fused(cx.hold_all(&known), metadata.map(|metadata| metadata.stored_in(cx)))),
        }
    }

    /// A location that a text states with `loc(...)`, together with the position of its op in that text.
    pub fn read_at(self, cx: Context<'s>, position: Loc<'s>) -> Loc<'s> {
        Loc::new(cx, Form::Read { stated: self.stored_in(cx), at: position.stored_in(cx) })
    }

    /// Undoes [`Loc::read_at`].
    pub fn as_stated(self) -> Loc<'s> {
        if let Form::Read { stated, .. } = self.0.form { stated } else { self }
    }

    /// The first position: in the text that the op was read from, if it was.
    pub fn position(self) -> Option<Position> {
        match self.0.form {
            Form::Unknown => None,
            Form::File { file, line, column } => Some(Position { file: file.as_str().into(), line, column }),
            Form::Named(_, inner) | Form::CallSite { callee: inner, .. } | Form::Read { at: inner, .. } => {
                inner.position()
            }
            Form::Fused(parts, _) => parts.iter().find_map(|part| part.position()),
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
        match self.0.form {
            Form::File { .. } if is_stated => frames.extend(self.position()),
            Form::Unknown | Form::File { .. } => {}
            Form::Named(_, inner) => inner.push_frames(is_stated, frames),
            // TensorFlow writes a Python stack as a chain of bare positions, and starts it with the outermost.
            Form::CallSite { callee: outer, caller: inner } if inner.is_bare_stack() => {
                inner.push_frames(is_stated, frames);
                outer.push_frames(is_stated, frames);
            }
            Form::CallSite { callee, caller } => {
                callee.push_frames(is_stated, frames);
                caller.push_frames(is_stated, frames);
            }
            Form::Fused(parts, _) => parts.iter().for_each(|part| part.push_frames(is_stated, frames)),
            Form::Read { stated, .. } => stated.push_frames(true, frames),
        }
    }

    fn is_bare_stack(self) -> bool {
        let first = if let Form::CallSite { callee, .. } = self.0.form { callee } else { self };
        matches!(first.0.form, Form::File { .. })
    }

    /// The name of the graph node, less the `@function` that TensorFlow appends.
    pub fn node_name(self) -> Option<&'s str> {
        match self.0.form {
            Form::Unknown | Form::File { .. } => None,
            // TensorFlow fuses the node's name with its op, written `MatMul:`.
            Form::Named(name, _) => name.split('@').next().filter(|name| !name.is_empty() && !name.ends_with(':')),
            Form::CallSite { callee: inner, .. } | Form::Read { stated: inner, .. } => inner.node_name(),
            Form::Fused(parts, _) => parts.iter().find_map(|part| part.node_name()),
        }
    }
}

impl PartialEq for Loc<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.0.form == other.0.form
    }
}

impl Eq for Loc<'_> {}

impl Hash for Loc<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.form.hash(state);
    }
}

/// `loc(...)`, as the text stated it.
impl fmt::Display for Loc<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "loc({})", self.0.form)
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quoted = |text: &str| {
            let mut out = Vec::new();
            write_quoted(&mut out, text.as_bytes());
            String::from_utf8(out).expect("escapes leave only ASCII")
        };
        match *self {
            Form::Unknown => f.write_str("unknown"),
            Form::File { file, line, column } => write!(f, "{}:{line}:{column}", quoted(file.as_str())),
            Form::Named(name, child) if child.0.form == Form::Unknown => f.write_str(&quoted(name)),
            Form::Named(name, child) => write!(f, "{}({})", quoted(name), child.0.form),
            Form::CallSite { callee, caller } => write!(f, "callsite({} at {})", callee.0.form, caller.0.form),
            Form::Fused(parts, metadata) => {
                let metadata = metadata.map(|metadata| format!("<{metadata}>")).unwrap_or_default();
                let parts: Vec<_> = parts.iter().map(|part| part.0.form.to_string()).collect();
                write!(f, "fused{metadata}[{}]", parts.join(", "))
            }
            Form::Read { stated, .. } => stated.0.form.fmt(f),
        }
    }
}

impl fmt::Debug for Loc<'_> {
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
