//! TensorFlow's view of ops and values, through the op table.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use ir::{Attr, Few, Located, Name, Op, OpName, Result, Value};

use crate::table::ArgDef;
use crate::views::View;
use crate::{Kind, Tensor, names};

/// Every pass asks for every op's kind, so this is a direct-mapped cache from a name's address.
#[inline]
pub(crate) fn kind_of(name: Name) -> Kind {
    const SLOT_BITS: u32 = 12;
    static SLOTS: [AtomicU64; 1 << SLOT_BITS] = [const { AtomicU64::new(0) }; 1 << SLOT_BITS];
    let address = name.id() as u64;
    let slot = &SLOTS[(address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS)) as usize];
    let entry = slot.load(Ordering::Relaxed);
    if entry >> 16 == address {
        return Kind::from_index(entry as u16 as usize);
    }
    let kind = Kind::from_name(name.as_str());
    slot.store(address << 16 | kind as u64, Ordering::Relaxed);
    kind
}

/// The default of each attribute that has one; those that the op is always given come first.
struct Defaults {
    attrs: Vec<(Name, Attr)>,
    populated: usize,
}

fn defaults(kind: Kind) -> &'static Defaults {
    static DEFAULTS: [OnceLock<Box<Defaults>>; Kind::COUNT] = [const { OnceLock::new() }; Kind::COUNT];
    DEFAULTS[kind as usize].get_or_init(|| {
        let those = |populated: bool| {
            let defs = kind.def().attrs.iter().filter(move |def| def.populated == populated);
            defs.filter_map(|def| Some((Name::new(def.name), crate::read_attr(def.default?).ok()?)))
        };
        let mut attrs: Vec<_> = those(true).collect();
        let populated = attrs.len();
        attrs.extend(those(false));
        Box::new(Defaults { attrs, populated })
    })
}

impl Kind {
    /// The value of an attribute that an op leaves out.
    pub fn default_attr(self, name: &str) -> Option<Attr> {
        defaults(self).attrs.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }
}

impl OpName for Kind {
    fn op_name(&self) -> &'static str {
        self.name()
    }

    fn default_attrs(&self) -> &'static [(Name, Attr)] {
        if !self.def().attrs.iter().any(|def| def.populated) {
            return &[];
        }
        let defaults = defaults(*self);
        &defaults.attrs[..defaults.populated]
    }
}

/// Splits `count` operands or results among their declarations; `None` if they do not fit.
fn segments(op: Op, declared: &[ArgDef], count: usize, sizes_attr: &str) -> Option<Few<Range<usize>>> {
    let lists = declared.iter().filter(|arg| arg.is_variadic()).count();
    let spare = count.checked_sub(declared.len() - lists)?;
    let stated = |arg: &ArgDef| {
        let listed = || Some(op.attr(arg.type_list_attr)?.as_array()?.len() as i64);
        if arg.is_variadic() { op.int_attr(arg.number_attr).or_else(listed) } else { Some(1) }
    };
    let explicit = || op.attr(sizes_attr).and_then(Attr::as_ints).or_else(|| declared.iter().map(stated).collect());
    let sizes: Few<usize> = match (lists > 1).then(explicit).flatten() {
        Some(sizes) => sizes.into_iter().map(|size| size as usize).collect(),
        None => declared.iter().map(|arg| if arg.is_variadic() { spare / lists } else { 1 }).collect(),
    };
    let fit = |(arg, &size): (&ArgDef, &usize)| size <= count && (size == 1 || arg.is_variadic());
    let valid =
        sizes.len() == declared.len() && declared.iter().zip(&sizes).all(fit) && sizes.iter().sum::<usize>() == count;
    valid.then(|| sizes.iter().scan(0, |start, size| Some(std::mem::replace(start, *start + size)..*start)).collect())
}

/// TensorFlow's view of an op.
pub trait TfOp: Copy {
    fn as_op(self) -> Op;

    #[inline]
    fn kind(self) -> Kind {
        kind_of(self.as_op().name())
    }

    #[inline]
    fn is(self, kind: Kind) -> bool {
        self.kind() == kind
    }

    /// The typed view, if the op is of its kind.
    fn view<V: View>(self) -> Option<V> {
        V::of(self.as_op())
    }

    /// Whether the op is of the `tf` dialect, be it known or not.
    fn is_tf(self) -> bool {
        self.as_op().name().as_str().starts_with("tf.")
    }

    /// This op and those nested in it that are of a kind, in the order of [`Op::walk`].
    fn ops_of(self, kind: Kind) -> Vec<Op> {
        self.as_op().find_all(|op| op.is(kind))
    }

    /// [`TfOp::ops_of`], as typed views.
    fn all<V: View>(self) -> Vec<V> {
        self.ops_of(V::KIND).into_iter().filter_map(V::of).collect()
    }

    /// The innermost op of a kind around this one.
    fn enclosing(self, kind: Kind) -> Option<Op> {
        self.as_op().ancestors().find(|op| op.is(kind))
    }

    /// The device that the op is placed on, unless that is empty.
    fn device(self) -> Option<&'static str> {
        self.as_op().str_attr(names::DEVICE).filter(|device| !device.is_empty())
    }

    /// The logical core that the op is placed on, as in `/device:TPU_REPLICATED_CORE:1`.
    fn logical_core(self) -> Option<i64> {
        self.device()?.split_once("TPU_REPLICATED_CORE:")?.1.parse().ok()
    }

    /// An attribute, or else its default.
    fn attr_or_default(self, name: &str) -> Option<Attr> {
        self.as_op().attr(name).or_else(|| self.kind().default_attr(name))
    }

    /// An attribute or its default, read by `read`; an error if it is missing or of another kind.
    fn required<T>(self, name: &str, read: impl FnOnce(Attr) -> Option<T>) -> Result<T> {
        let op = self.as_op();
        let refuse = |fault: &str| {
            // A cluster has the attributes of its metadata.
            let declared = [self.kind(), Kind::TPUReplicateMetadata].into_iter().find_map(|kind| kind.def().attr(name));
            let error = op.error(format_args!("{fault} the attribute '{name}'"));
            declared.into_iter().fold(error, |error, def| {
                error.help(format_args!("write it like {name} = {}", def.default.unwrap_or(def.kind.example())))
            })
        };
        let attr = self.attr_or_default(name).ok_or_else(|| refuse("needs"))?;
        read(attr).ok_or_else(|| refuse("has the wrong kind of value for"))
    }

    /// The operands that each of the table's inputs stands for; `None` if their number does not fit.
    fn operand_segments(self) -> Option<Few<Range<usize>>> {
        segments(self.as_op(), self.kind().def().inputs, self.as_op().num_operands(), names::OPERAND_SEGMENT_SIZES)
    }

    /// The results that each of the table's outputs stands for; `None` if their number does not fit.
    fn result_segments(self) -> Option<Few<Range<usize>>> {
        segments(self.as_op(), self.kind().def().outputs, self.as_op().num_results(), names::RESULT_SEGMENT_SIZES)
    }

    /// The operands of a verified op that the table lists under a name.
    #[track_caller]
    fn inputs(self, name: &str) -> Few<Value> {
        let position = self.kind().def().inputs.iter().position(|arg| arg.name == name).expect("no such input");
        let segments = self.operand_segments().expect("the op was not verified");
        segments[position].clone().map(|index| self.as_op().operand(index)).collect()
    }

    /// The operand of a verified op that the table lists under a name.
    #[track_caller]
    fn input(self, name: &str) -> Value {
        self.inputs(name)[0]
    }
}

impl TfOp for Op {
    #[inline]
    fn as_op(self) -> Op {
        self
    }
}

/// TensorFlow's view of a value.
pub trait TfValue: Copy {
    fn as_value(self) -> Value;

    /// The op that defines this, if it is of a kind.
    #[inline]
    fn def_of(self, kind: Kind) -> Option<Op> {
        self.as_value().def().filter(|op| op.is(kind))
    }

    /// The attribute of the constant op that defines this.
    fn constant_attr(self) -> Option<Attr> {
        self.as_value().def().filter(|op| matches!(op.kind(), Kind::Const | Kind::ArithConstant))?.attr("value")
    }

    /// The value of the numeric constant op that defines this.
    fn constant(self) -> Option<Tensor> {
        Tensor::from_attr(self.constant_attr()?)
    }
}

impl TfValue for Value {
    #[inline]
    fn as_value(self) -> Value {
        self
    }
}
