//! The op table: every op's name, traits, signature, attributes, effects, XLA kernels and result shapes.
//!
//! `ops.rs` is generated, one line per op. Names and traits are plain statics; the rest of a line is a string that
//! is decoded the first time the op's [`OpDef`] is asked for, so the table costs nothing at start-up.

mod kernels;
mod shapes;
mod spec;

use std::sync::OnceLock;

pub use kernels::{Backend, KernelGap, KernelTypes, kernel_gap};
pub use shapes::{Leading, ShapeFormula, SizeSource};

macro_rules! ops {
    ($($variant:ident $name:literal [$($flag:ident)*] $spec:literal)*) => {
        /// Which op an operation is. `tf` ops go by their own names.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        #[repr(u16)]
        #[allow(non_camel_case_types)]
        pub enum Kind { Unknown, $($variant),* }

        const ALL: &[Kind] = &[Kind::Unknown, $(Kind::$variant),*];
        /// Sorted, for `from_name`.
        static NAMES: [&str; Kind::COUNT] = ["", $($name),*];
        static TRAITS: [Traits; Kind::COUNT] = [Traits(0), $(Traits(0 $(| Traits::$flag.0)*)),*];
        static SPECS: [&str; Kind::COUNT] = ["", $($spec),*];
    };
}

include!("ops.rs");

impl Kind {
    /// One more than the largest `kind as usize`.
    pub const COUNT: usize = ALL.len();

    /// The op with a full name such as `tf.MatMul`, or `Unknown`.
    pub fn from_name(full: &str) -> Kind {
        NAMES.binary_search(&full).map_or(Kind::Unknown, |index| ALL[index])
    }

    /// The inverse of `kind as usize`.
    #[inline]
    pub fn from_index(index: usize) -> Kind {
        ALL.get(index).copied().unwrap_or(Kind::Unknown)
    }

    /// The full name; empty for `Unknown`.
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    #[inline]
    pub fn traits(self) -> Traits {
        TRAITS[self as usize]
    }

    /// Whether the op has all of `traits`.
    #[inline]
    pub fn has(self, traits: Traits) -> bool {
        self.traits().contains(traits)
    }

    #[inline]
    pub fn def(self) -> &'static OpDef {
        static DEFS: [OnceLock<Box<OpDef>>; Kind::COUNT] = [const { OnceLock::new() }; Kind::COUNT];
        DEFS[self as usize].get_or_init(|| Box::new(spec::decode(SPECS[self as usize], self.traits())))
    }

    /// Every op, in order of name. `Unknown` is not one.
    pub fn all() -> impl Iterator<Item = Kind> {
        ALL[1..].iter().copied()
    }
}

/// An op's declaration. Ops outside the `tf` dialect list attributes only.
#[derive(Debug)]
pub struct OpDef {
    pub inputs: &'static [ArgDef],
    pub outputs: &'static [ArgDef],
    /// Sorted by name.
    pub attrs: &'static [AttrDef],
    pub traits: Traits,
    /// What the op does to state that it is given no handle to. Complete only with [`Traits::KNOWN_EFFECTS`].
    pub state: &'static [(State, Access)],
    /// The type attributes for which the op's XLA kernels take less than its declaration does.
    pub kernel_types: &'static [KernelTypes],
    /// For each output, as far as the last that has one.
    pub shapes: &'static [Option<ShapeFormula>],
}

impl OpDef {
    pub fn attr(&self, name: &str) -> Option<&'static AttrDef> {
        self.attrs.iter().find(|attr| attr.name == name)
    }
}

/// One operand or result, or a list of them. An empty string stands for no attribute.
#[derive(Debug)]
pub struct ArgDef {
    pub name: &'static str,
    /// A value of TensorFlow's `DataType` enum; 0 if an attribute gives the type.
    pub dtype: u8,
    pub type_attr: &'static str,
    pub number_attr: &'static str,
    pub type_list_attr: &'static str,
    pub is_ref: bool,
    /// What the op does to the resource behind this handle.
    pub access: Access,
    /// The op's XLA kernel asks for this input's value as it compiles.
    pub is_constant: bool,
    variadic: bool,
}

impl ArgDef {
    pub fn is_variadic(&self) -> bool {
        self.variadic
    }
}

#[derive(Debug)]
pub struct AttrDef {
    pub name: &'static str,
    pub kind: AttrKind,
    /// As MLIR attribute text.
    pub default: Option<&'static str>,
    /// Prints in `<{}>`.
    pub inherent: bool,
    /// The dialect computes it from the operand and result types, so the op need not carry it.
    pub derived: bool,
    /// The op is invalid without it.
    pub required: bool,
    /// The default is written into the op as it is parsed or built.
    pub populated: bool,
    /// Bit `n` is set if `DataType` `n` is allowed; 0 allows all.
    pub allowed_dtypes: u64,
}

impl AttrDef {
    pub fn allows(&self, dtype: u8) -> bool {
        self.allowed_dtypes == 0 || self.allowed_dtypes.checked_shr(dtype.into()).is_some_and(|bits| bits & 1 == 1)
    }
}

/// Declares an enum whose variants `ops.rs` spells by name.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        pub enum $name { $($(#[$variant_doc])* $variant),* }

        impl $name {
            fn named(name: &str) -> Self {
                match name {
                    $(stringify!($variant) => Self::$variant,)*
                    _ => unreachable!("the op table names an unknown {}: {name}", stringify!($name)),
                }
            }
        }
    };
}

named_enum! {
    /// An attribute's type in the op registry.
    AttrKind {
        Int, Float, Bool, String, Type, Shape, Tensor, Func,
        IntList, FloatList, BoolList, StringList, TypeList, ShapeList, TensorList, FuncList,
        Other,
    }
}

impl AttrKind {
    /// How a value of this kind is written, for errors.
    pub fn example(self) -> &'static str {
        match self {
            AttrKind::Int => "1 : i64",
            AttrKind::Float => "1.0 : f32",
            AttrKind::Bool => "false",
            AttrKind::String => "\"text\"",
            AttrKind::Type => "f32",
            AttrKind::Shape => "#tf_type.shape<2x3>",
            AttrKind::Tensor => "dense<1.0> : tensor<2xf32>",
            AttrKind::Func => "@name",
            AttrKind::IntList => "[1, 2]",
            AttrKind::FloatList => "[1.0 : f32]",
            AttrKind::BoolList => "[true, false]",
            AttrKind::StringList => "[\"text\"]",
            AttrKind::TypeList => "[f32, i32]",
            AttrKind::ShapeList => "[#tf_type.shape<2x3>]",
            AttrKind::TensorList => "[dense<1.0> : tensor<2xf32>]",
            AttrKind::FuncList => "[@first, @second]",
            AttrKind::Other => "...",
        }
    }
}

named_enum! {
    /// State that ops share without passing a handle, and that orders them.
    State {
        CollectiveOrder, EventMetric, Generator, GlobalIterId, HostCompute, IteratorByName, LookupTableByName,
        /// Orders nothing; it only keeps the op alive.
        MustExecute,
        NcclOrder, RandomGenerator, Recv, Send, TpuEmbedding, TpuExecute, TrainingPredictions, XlaLaunch, XlaRun,
    }
}

/// Declares a set of bit flags.
macro_rules! flags {
    ($(#[$doc:meta])* $name:ident($bits:ty) { $($(#[$flag_doc:meta])* $flag:ident = $bit:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
        pub struct $name($bits);

        impl $name {
            pub const NONE: Self = Self(0);
            $($(#[$flag_doc])* pub const $flag: Self = Self(1 << $bit);)*

            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }

        impl std::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }
    };
}

flags! {
    /// What an op does to a resource.
    Access(u8) { READ = 0, WRITE = 1, ALLOCATE = 2, FREE = 3 }
}

flags! {
    Traits(u32) {
        /// Known to TensorFlow's MLIR dialects, not only to the op registry.
        REGISTERED = 0,
        /// Marked stateful in the op registry.
        STATEFUL = 1,
        /// Has no effects.
        PURE = 2,
        /// Has no effects beyond [`ArgDef::access`] and [`OpDef::state`].
        KNOWN_EFFECTS = 3,
        COMMUTATIVE = 4,
        /// `f(f(x)) = f(x)`.
        IDEMPOTENT = 5,
        /// `f(f(x)) = x`.
        INVOLUTION = 6,
        SAME_OPERANDS_AND_RESULT_TYPE = 7,
        SAME_OPERANDS_AND_RESULT_SHAPE = 8,
        SAME_OPERANDS_AND_RESULT_ELEMENT = 9,
        /// The result's shape is the broadcast of the operands' shapes.
        BROADCASTS = 10,
        CANNOT_DUPLICATE = 11,
        NO_CONSTANT_FOLD = 12,
        OPERAND_SEGMENTS = 13,
        RESULT_SEGMENTS = 14,
        TERMINATOR = 15,
        /// Its regions cannot use outer values.
        ISOLATED = 16,
        CONSTANT = 17,
        /// Calls one function once, with its operands as the arguments.
        CALL = 18,
        /// Elementwise arithmetic that may be hoisted out of a concatenation.
        CWISE_BINARY = 19,
        CWISE_UNARY = 20,
        /// Each run makes a resource that no other handle refers to.
        UNIQUE_ALLOCATION = 21,
        /// Its handle refers to the resource named by `container`, `shared_name` and `device`.
        NAMED_ALLOCATION = 22,
        /// Declares an attribute that names a function.
        NAMES_FUNCTIONS = 23,
        /// TensorFlow's runtime has an XLA kernel for it, on every [`Backend`].
        XLA_KERNEL = 24,
        /// TensorFlow's runtime compiles it for a TPU, and for nothing else.
        ONLY_FOR_TPU = 25,
        /// Has an XLA kernel, yet TensorFlow's soft placement runs it on the host.
        SOFT_PLACED_ON_HOST = 26,
        /// Its results follow from the shapes of its operands, whatever their values.
        READS_ONLY_SHAPES = 27,
        /// Can be compiled, and has no kernel that runs it uncompiled.
        NEEDS_XLA = 28,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_op_decodes_and_is_found_by_name() {
        for kind in Kind::all() {
            assert_eq!(Kind::from_name(kind.name()), kind);
            let def = kind.def();
            assert!(def.attrs.is_sorted_by_key(|attr| attr.name), "{kind:?}");
            for arg in def.inputs.iter().chain(def.outputs) {
                let named = [arg.type_attr, arg.number_attr, arg.type_list_attr];
                assert!(named.iter().all(|name| name.is_empty() || def.attr(name).is_some()), "{kind:?}");
            }
        }
        assert_eq!(Kind::from_name("tf.A"), Kind::Unknown);
    }

    #[test]
    fn facts_survive_the_encoding() {
        let conv = Kind::Conv2D.def();
        let format = conv.attr("data_format").unwrap();
        assert_eq!((format.default, format.inherent, format.required), (Some("\"NHWC\""), true, false));
        assert!(conv.attr("strides").unwrap().required);
        let element = conv.attr("T").unwrap();
        assert!(element.derived && element.allows(1) && !element.allows(7));
        assert_eq!(Kind::ConcatV2.def().inputs[0].number_attr, "N");
        assert_eq!(Kind::AssignVariableOp.def().inputs[0].access, Access::WRITE);
        assert_eq!(Kind::RandomUniform.def().state, [(State::RandomGenerator, Access::WRITE)]);
        assert!(Kind::WhileRegion.def().inputs[0].is_variadic());
        assert_eq!(Kind::Reshape.def().inputs.iter().map(|arg| arg.is_constant).collect::<Vec<_>>(), [false, true]);
        let sizes = vec![vec![], vec![], vec![SizeSource::Attr("channels")]];
        assert_eq!(Kind::DecodePng.def().shapes, [Some(ShapeFormula { leading: Leading::Nothing, sizes })]);
    }
}
