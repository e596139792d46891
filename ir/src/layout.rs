//! Reads the fields of MLIR's objects in place.
//!
//! Passes spend most of their time asking ops for their names, operands and attributes, and each such call into the C
//! API costs several times the load that it does. The structs here mirror the C++ classes of MLIR 22, the only
//! version that the build accepts. [`check`] compares every one with the C API before anything else runs, so a build
//! against another layout stops at once. All changes go through the C API, except for swapping an op's dictionary,
//! which it cannot do.

use std::ffi::c_void;
use std::ptr::NonNull;

use mlir_sys::*;

use crate::handle::{bytes_of, string_ref};
use crate::{Attr, Block, Loc, Name, Op, Type, Use, Value};

/// `llvm::ilist_node`
#[repr(C)]
struct Links {
    /// The lowest bit may be a tag.
    previous: *mut c_void,
    next: *mut c_void,
}

/// `mlir::Operation`, and the `OperandStorage` after it.
#[repr(C)]
struct OpFields {
    links: Links,
    block: Option<Block>,
    loc: MlirLocation,
    order: u32,
    results: u32,
    successors: u32,
    /// The number of regions, and then the bit `HAS_OPERANDS`.
    bits: u32,
    name: *const NameFields,
    dictionary: Attr,
    operand_capacity: u32,
    operand_count: u32,
    operands: *const OperandFields,
}

const HAS_OPERANDS: u32 = 1 << 23;

/// `mlir::OperationName::Impl`
#[repr(C)]
struct NameFields {
    methods: *const c_void,
    name: Name,
}

/// `mlir::OpOperand`
#[repr(C)]
struct OperandFields {
    next_use: *const OperandFields,
    back: *const c_void,
    owner: Op,
    value: Value,
}

/// `mlir::detail::ValueImpl`. An op's results lie before it, in reverse order.
#[repr(C)]
struct ValueFields {
    first_use: *const OperandFields,
    /// The low bits are the index of an early result, or else `LATE_RESULT` or `ARGUMENT`.
    tagged_type: *mut c_void,
    /// Only in a late result, for its index less `LATE_RESULT`, and in an argument, for its block.
    third: usize,
    /// Only in an argument.
    argument_index: usize,
}

const LATE_RESULT: usize = 6;
const ARGUMENT: usize = 7;
const EARLY_RESULT_BYTES: usize = 16;
const LATE_RESULT_BYTES: usize = 24;

/// `mlir::Block`
#[repr(C)]
struct BlockFields {
    first_use: *const c_void,
    links: Links,
    region: *const c_void,
    /// The sentinel of the circular list of ops.
    ops: Links,
}

/// `mlir::detail::StringAttrStorage`
#[repr(C)]
struct StringFields {
    header: [*const c_void; 2],
    text: MlirStringRef,
}

/// `mlir::detail::DictionaryAttrStorage`
#[repr(C)]
struct DictionaryFields {
    header: *const c_void,
    entries: *const Entry,
    count: usize,
}

/// `mlir::NamedAttribute`
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub name: Name,
    pub value: Attr,
}

/// Reads one field, without a reference to the rest, which may not exist or may be changing.
macro_rules! field {
    ($handle:expr, $fields:ty, $($field:ident).+) => {{
        let fields = $handle.raw().ptr as *const $fields;
        // SAFETY: a live handle points to such an object, as `check` has confirmed.
        unsafe { (*fields).$($field).+ }
    }};
}

impl Op {
    #[inline]
    pub fn name(self) -> Name {
        let name = field!(self, OpFields, name);
        // SAFETY: every op has a name, which the context owns.
        unsafe { (*name).name }
    }

    #[inline]
    pub fn loc(self) -> Loc {
        let raw = field!(self, OpFields, loc);
        // SAFETY: every op is given its location by this crate.
        unsafe { Loc::from_raw(raw) }
    }

    /// `None` for the outermost module and for an erased op.
    #[inline]
    pub fn parent_block(self) -> Option<Block> {
        field!(self, OpFields, block)
    }

    #[inline]
    pub fn next(self) -> Option<Op> {
        self.parent_block()?.op_at(field!(self, OpFields, links.next))
    }

    #[inline]
    pub fn num_regions(self) -> usize {
        (field!(self, OpFields, bits) & (HAS_OPERANDS - 1)) as usize
    }

    #[inline]
    pub fn num_results(self) -> usize {
        field!(self, OpFields, results) as usize
    }

    #[inline]
    #[track_caller]
    pub fn result(self, index: usize) -> Value {
        assert!(index < self.num_results(), "no such result");
        Value::from_raw(MlirValue { ptr: self.raw().ptr.wrapping_byte_sub(result_offset(index)) })
    }

    #[inline]
    pub fn num_operands(self) -> usize {
        if field!(self, OpFields, bits) & HAS_OPERANDS == 0 {
            0
        } else {
            field!(self, OpFields, operand_count) as usize
        }
    }

    #[inline]
    pub fn get_operand(self, index: usize) -> Option<Value> {
        let list = (index < self.num_operands()).then(|| field!(self, OpFields, operands))?;
        // SAFETY: the index is in range.
        Some(unsafe { (*list.add(index)).value })
    }

    /// All attributes as one interned value, which ops with the same attributes share.
    #[inline]
    pub fn dictionary(self) -> Attr {
        field!(self, OpFields, dictionary)
    }

    /// Replaces all attributes.
    #[inline]
    #[track_caller]
    pub fn set_dictionary(self, dictionary: Attr) {
        assert!(matches!(dictionary.view(), crate::AttrView::Dict(_)), "not a dictionary");
        // SAFETY: this is all that MLIR's own setter does for an op that it does not know.
        unsafe { (*self.raw().ptr.cast::<OpFields>()).dictionary = dictionary }
    }

    #[inline]
    pub(crate) fn entries(self) -> &'static [Entry] {
        let (entries, count) =
            (field!(self.dictionary(), DictionaryFields, entries), field!(self.dictionary(), DictionaryFields, count));
        // SAFETY: the context owns the entries; there may be no pointer if there are none.
        if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(entries, count) } }
    }
}

/// How far before its op a result lies.
#[inline]
fn result_offset(index: usize) -> usize {
    (index + 1) * EARLY_RESULT_BYTES
        + (index + 1).saturating_sub(LATE_RESULT) * (LATE_RESULT_BYTES - EARLY_RESULT_BYTES)
}

impl Value {
    #[inline]
    fn tag(self) -> usize {
        field!(self, ValueFields, tagged_type).addr() & 7
    }

    #[inline]
    pub fn ty(self) -> Type {
        Type::from_raw(MlirType { ptr: field!(self, ValueFields, tagged_type).map_addr(|address| address & !7) })
    }

    /// The position among its op's results or its block's arguments.
    #[inline]
    pub fn index(self) -> usize {
        match self.tag() {
            ARGUMENT => field!(self, ValueFields, argument_index),
            LATE_RESULT => LATE_RESULT + field!(self, ValueFields, third),
            early => early,
        }
    }

    /// The op that this is a result of; `None` for a block's argument.
    #[inline]
    pub fn def(self) -> Option<Op> {
        let owner = || self.raw().ptr.wrapping_byte_add(result_offset(self.index())).cast_mut();
        (self.tag() != ARGUMENT).then(|| Op::from_raw(MlirOperation { ptr: owner() }))
    }

    /// The block that this is an argument of; `None` for a result.
    #[inline]
    pub fn arg_of(self) -> Option<Block> {
        let owner = || std::ptr::with_exposed_provenance_mut(field!(self, ValueFields, third));
        (self.tag() == ARGUMENT).then(|| Block::from_raw(MlirBlock { ptr: owner() }))
    }

    #[inline]
    pub fn is_unused(self) -> bool {
        field!(self, ValueFields, first_use).is_null()
    }

    /// Not public, because changing an op's operands would invalidate the cursor.
    #[inline]
    pub(crate) fn live_uses(self) -> impl Iterator<Item = Use> {
        let mut next = field!(self, ValueFields, first_use);
        std::iter::from_fn(move || {
            let at = NonNull::new(next.cast_mut())?.as_ptr();
            // SAFETY: the callers finish with the list before any change, so each link is live.
            let op = unsafe {
                next = (*at).next_use;
                (*at).owner
            };
            Some(Use { op, index: (at.addr() - field!(op, OpFields, operands).addr()) / size_of::<OperandFields>() })
        })
    }
}

impl Block {
    #[inline]
    pub fn first(self) -> Option<Op> {
        self.op_at(field!(self, BlockFields, ops.next))
    }

    #[inline]
    pub fn last(self) -> Option<Op> {
        self.op_at(field!(self, BlockFields, ops.previous))
    }

    /// The op that a link of this block's list leads to, unless that is the sentinel.
    #[inline]
    fn op_at(self, link: *mut c_void) -> Option<Op> {
        let link = link.map_addr(|address| address & !1);
        (link.addr() != self.id() + std::mem::offset_of!(BlockFields, ops))
            .then(|| Op::from_raw(MlirOperation { ptr: link }))
    }
}

impl Name {
    #[inline]
    pub fn as_str(self) -> &'static str {
        let text = field!(self, StringFields, text);
        // SAFETY: the context owns the text, and every name was made from a `str`.
        unsafe { std::str::from_utf8_unchecked(bytes_of(text)) }
    }
}

/// Builds a small op through the C API, and panics unless its fields read back.
pub(crate) fn check(context: MlirContext) {
    const RESULTS: usize = LATE_RESULT + 2;
    // SAFETY: ordinary use of the C API, on objects made here.
    let agrees = unsafe {
        let (loc, ty) = (mlirLocationUnknownGet(context), mlirIndexTypeGet(context));
        let block = mlirBlockCreate(2, [ty; 2].as_ptr(), [loc; 2].as_ptr());
        let operands = [0, 1].map(|index| mlirBlockGetArgument(block, index));
        let entry = mlirNamedAttributeGet(mlirIdentifierGet(context, string_ref("key")), mlirUnitAttrGet(context));
        let mut state = mlirOperationStateGet(string_ref("layout.probe"), loc);
        mlirOperationStateAddOperands(&mut state, 2, operands.as_ptr());
        mlirOperationStateAddResults(&mut state, RESULTS as isize, [ty; RESULTS].as_ptr());
        mlirOperationStateAddAttributes(&mut state, 1, &entry);
        mlirOperationStateAddOwnedRegions(&mut state, 1, &mlirRegionCreate());
        let raw = mlirOperationCreate(&mut state);
        mlirBlockAppendOwnedOperation(block, raw);

        let (op, block, [_, second]) = (Op::from_raw(raw), Block::from_raw(block), operands.map(Value::from_raw));
        let result_agrees = |index: usize| {
            let result = Value::from_raw(mlirOperationGetResult(raw, index as isize));
            (op.result(index), result.index(), result.def(), result.ty().raw().ptr) == (result, index, Some(op), ty.ptr)
        };
        // Counts come first, since the reads after them follow pointers.
        (op.num_results(), op.num_regions(), op.num_operands()) == (RESULTS, 1, 2)
            && (op.parent_block(), block.first(), block.last(), op.next()) == (Some(block), Some(op), Some(op), None)
            && (*raw.ptr.cast::<OpFields>()).loc.ptr == loc.ptr
            && op.dictionary().raw().ptr == mlirDictionaryAttrGet(context, 1, &entry).ptr
            && (0..RESULTS).all(result_agrees)
            && (op.get_operand(1), second.index(), second.arg_of()) == (Some(second), 1, Some(block))
            && second.live_uses().eq([Use { op, index: 1 }])
            && op.name().as_str() == "layout.probe"
            && matches!(op.entries(), [only] if only.name.as_str() == "key" && only.value.raw().ptr == entry.attribute.ptr)
    };
    assert!(agrees, "this build of MLIR lays out its objects differently from MLIR 22 on a 64-bit Unix");
}
