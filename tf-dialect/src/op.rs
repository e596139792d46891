//! TensorFlow's view of ops and values, through the op table.

use std::ops::Range;

use ir::{Attr, AttrKey, Context, Few, Located, Name, Op, OpName, Result, Slot, Value};

use crate::table::{ArgDef, AttrDef};
use crate::views::View;
use crate::{Dialect, Kind, Tensor, names};

/// Every pass asks for every op's kind, so each name keeps its own.
#[inline]
pub(crate) fn kind_of(name: Name) -> Kind {
    Kind::from_index(name.tag(|| Kind::from_name(name.as_str()) as u32) as usize)
}

impl Kind {
    /// The value of an attribute that an op leaves out.
    pub fn default_attr<'s>(self, cx: Context<'s>, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        static DEFAULTS: [Slot; Kind::COUNT] = [const { Slot::new() }; Kind::COUNT];
        DEFAULTS[self as usize].attr(cx, || self.defaults(cx, |_| true)).get(name)
    }

    /// A dictionary with the defaults of the wanted attributes.
    fn defaults(self, cx: Context<'_>, is_wanted: fn(&AttrDef) -> bool) -> Attr<'_> {
        let defs = self.def().attrs.iter().filter(|def| is_wanted(def));
        Attr::dict(cx, defs.filter_map(|def| Some((def.name, crate::read_attr(cx, def.default?).ok()?))))
    }
}

impl<'s> OpName<'s> for Kind {
    #[inline]
    fn op_name(&self, cx: Context<'s>) -> Name<'s> {
        Name::new(cx, self.name())
    }

    #[inline]
    fn default_attrs(&self, cx: Context<'s>) -> Attr<'s> {
        static POPULATED: [Slot; Kind::COUNT] = [const { Slot::new() }; Kind::COUNT];
        POPULATED[*self as usize].attr(cx, || self.defaults(cx, |def| def.populated))
    }
}

/// Splits `count` operands or results among their declarations; `None` if they do not fit.
fn segments(op: Op, declared: &[ArgDef], count: usize, sizes_attr: &'static str) -> Option<Few<Range<usize>>> {
    let lists = declared.iter().filter(|arg| arg.is_variadic()).count();
    let spare = count.checked_sub(declared.len() - lists)?;
    let stated = |arg: &ArgDef| {
        let listed = || Some(op.attr(arg.type_list_attr)?.as_array()?.len() as i64);
        if arg.is_variadic() { op.int_attr(arg.number_attr).or_else(listed) } else { Some(1) }
    };
    let explicit = || op.attr(sizes_attr).and_then(Attr::as_ints).or_else(|| declared.iter().map(stated).collect());
    let stated_sizes = if lists > 1 { explicit() } else { None };
    let sizes: Few<usize> = match stated_sizes {
        Some(sizes) => sizes.into_iter().map(|size| size as usize).collect(),
        None => declared.iter().map(|arg| if arg.is_variadic() { spare / lists } else { 1 }).collect(),
    };
    let fit = |(arg, &size): (&ArgDef, &usize)| size <= count && (size == 1 || arg.is_variadic());
    let valid =
        sizes.len() == declared.len() && declared.iter().zip(&sizes).all(fit) && sizes.iter().sum::<usize>() == count;
    if !valid {
        return None;
    }
    let mut ranges = Few::new();
    let mut start = 0;
    for size in sizes {
        ranges.push(start..start + size);
        start += size;
    }
    Some(ranges)
}

/// TensorFlow's view of an op.
pub trait TfOp<'s>: Copy {
    /// The op that the other methods read.
    fn as_op(self) -> Op<'s>;

    /// The op's row in the table, or `Unknown`. It costs no comparison of strings.
    #[inline]
    fn kind(self) -> Kind {
        kind_of(self.as_op().name())
    }

    /// Short for comparing [`TfOp::kind`].
    #[inline]
    fn is(self, kind: Kind) -> bool {
        self.kind() == kind
    }

    /// The typed view, if the op is of its kind.
    fn view<V: View<'s>>(self) -> Option<V> {
        V::of(self.as_op())
    }

    /// Whether the op is of the `tf` dialect, be it known or not.
    fn is_tf(self) -> bool {
        self.is_of(Dialect::Tf)
    }

    /// Whether the op is of a dialect, be it known or not.
    #[inline]
    fn is_of(self, dialect: Dialect) -> bool {
        dialect.owns(self.as_op().name().as_str())
    }

    /// This op and those nested in it that are of a kind, in the order of [`Op::walk`].
    fn ops_of(self, kind: Kind) -> Vec<Op<'s>> {
        self.ops_of_any([kind])
    }

    /// [`TfOp::ops_of`] for several kinds.
    fn ops_of_any<const N: usize>(self, kinds: [Kind; N]) -> Vec<Op<'s>> {
        let op = self.as_op();
        op.find_named(&kinds.map(|kind| kind.op_name(op.cx())))
    }

    /// [`TfOp::ops_of`] for the kinds that `is_wanted` accepts.
    fn ops_whose_kind(self, is_wanted: impl Fn(Kind) -> bool) -> Vec<Op<'s>> {
        self.as_op().find_by_name(|name| is_wanted(kind_of(name)))
    }

    /// [`TfOp::ops_of`], as typed views.
    fn all<V: View<'s>>(self) -> Vec<V> {
        self.ops_of(V::KIND).into_iter().filter_map(V::of).collect()
    }

    /// The innermost op of a kind around this one.
    fn enclosing(self, kind: Kind) -> Option<Op<'s>> {
        self.as_op().ancestors().find(|op| op.is(kind))
    }

    /// The device that the op is placed on, unless that is empty.
    #[inline]
    fn device(self) -> Option<&'s str> {
        self.as_op().str_attr(names::DEVICE).filter(|device| !device.is_empty())
    }

    /// The logical core that the op is placed on, as in `/device:TPU_REPLICATED_CORE:1`.
    fn logical_core(self) -> Option<i64> {
        let (device, core) = self.device()?.rsplit_once(':')?;
        if device.ends_with("TPU_REPLICATED_CORE") { core.parse().ok() } else { None }
    }

    /// An attribute, or else its default.
    fn attr_or_default(self, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        self.as_op().attr(name).or_else(|| self.kind().default_attr(self.as_op().cx(), name))
    }

    /// An attribute or its default, read by `read`; an error if it is missing or of another kind.
    fn required<T>(self, name: impl AttrKey<'s>, read: impl FnOnce(Attr<'s>) -> Option<T>) -> Result<T> {
        let op = self.as_op();
        let refuse = |fault: &str| {
            // A cluster has the attributes of its metadata.
            let declared =
                [self.kind(), Kind::TPUReplicateMetadata].into_iter().find_map(|kind| kind.def().attr(name.text()));
            let error = op.error(format_args!("{fault} the attribute '{name}'"));
            let Some(def) = declared else { return error };
            error.help(format_args!("write it like {name} = {}", def.default.unwrap_or(def.kind.example())))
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
    fn inputs(self, name: &str) -> Few<Value<'s>> {
        let position = self.kind().def().inputs.iter().position(|arg| arg.name == name).expect("no such input");
        let segments = self.operand_segments().expect("the op was not verified");
        segments[position].clone().map(|index| self.as_op().operand(index)).collect()
    }

    /// The operand of a verified op that the table lists under a name.
    #[track_caller]
    fn input(self, name: &str) -> Value<'s> {
        self.inputs(name)[0]
    }
}

impl<'s> TfOp<'s> for Op<'s> {
    #[inline]
    fn as_op(self) -> Op<'s> {
        self
    }
}

/// TensorFlow's view of a value.
pub trait TfValue<'s>: Copy {
    /// The value that the other methods read.
    fn as_value(self) -> Value<'s>;

    /// The op that defines this, if it is of a kind.
    #[inline]
    fn def_of(self, kind: Kind) -> Option<Op<'s>> {
        self.as_value().def().filter(|op| op.is(kind))
    }

    /// The attribute of the constant op that defines this.
    fn constant_attr(self) -> Option<Attr<'s>> {
        self.as_value().def().filter(|op| matches!(op.kind(), Kind::Const | Kind::ArithConstant))?.attr("value")
    }

    /// The value of the numeric constant op that defines this.
    fn constant(self) -> Option<Tensor<'s>> {
        Tensor::from_attr(self.constant_attr()?)
    }
}

impl<'s> TfValue<'s> for Value<'s> {
    #[inline]
    fn as_value(self) -> Value<'s> {
        self
    }
}
