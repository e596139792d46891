//! The op table: every op's name, traits, signature, attributes, effects, XLA kernels and result shapes.
//!
//! `ops.rs` is generated, one line per op. Names and traits are plain statics; the rest of a line is a string that
//! is decoded the first time the op's [`OpDef`] is asked for, so the table costs nothing at start-up.

mod dialect;
mod families;
mod kernels;
mod shapes;
mod spec;

use std::sync::OnceLock;

pub use dialect::Dialect;
pub use families::ResourceClass;
pub use kernels::{Backend, KernelGap, KernelTypes, kernel_gap};
pub use shapes::{Leading, ShapeFormula, SizeSource};

macro_rules! ops {
    ($($variant:ident $name:literal [$($flag:ident)*] $spec:literal)*) => {
        /// Which op an operation is. `tf` ops go by their own names.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        #[repr(u16)]
        #[allow(non_camel_case_types, missing_docs)]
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

    /// The op that a GraphDef calls by a name such as `MatMul`, or `Unknown`.
    pub fn from_graph_name(wanted: &str) -> Kind {
        let found = NAMES.binary_search_by(|name| match Dialect::Tf.local_name(name) {
            Some(local) => local.cmp(wanted),
            None => (*name).cmp("tf."),
        });
        found.map_or(Kind::Unknown, |index| ALL[index])
    }

    /// What a GraphDef calls the op; `None` outside the `tf` dialect.
    #[inline]
    pub fn graph_name(self) -> Option<&'static str> {
        Dialect::Tf.local_name(self.name())
    }

    /// Whether the op is of a dialect. `Unknown` is of none.
    #[inline]
    pub fn is_of(self, dialect: Dialect) -> bool {
        dialect.owns(self.name())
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

    /// All that the op has, without decoding its [`OpDef`].
    #[inline]
    pub fn traits(self) -> Traits {
        TRAITS[self as usize]
    }

    /// Whether the op has all of `traits`.
    #[inline]
    pub fn has(self, traits: Traits) -> bool {
        self.traits().contains(traits)
    }

    /// The op's declaration, which is decoded on first use. That of `Unknown` is empty.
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
    /// In the order of the operands; a list is one entry.
    pub inputs: &'static [ArgDef],
    /// In the order of the results; a list is one entry.
    pub outputs: &'static [ArgDef],
    /// Sorted by name.
    pub attrs: &'static [AttrDef],
    /// The same as [`Kind::traits`].
    pub traits: Traits,
    /// What the op does to state that it is given no handle to. Complete only with [`Traits::KNOWN_EFFECTS`].
    pub state: &'static [(State, Access)],
    /// The type attributes for which the op's XLA kernels take less than its declaration does.
    pub kernel_types: &'static [KernelTypes],
    /// For each output, as far as the last that has one.
    pub shapes: &'static [Option<ShapeFormula>],
}

impl OpDef {
    /// The declaration of an attribute, if the op has one of that name.
    pub fn attr(&self, name: &str) -> Option<&'static AttrDef> {
        self.attrs.iter().find(|attr| attr.name == name)
    }
}

/// One operand or result, or a list of them. An empty string stands for no attribute.
#[derive(Debug)]
pub struct ArgDef {
    /// As in the op registry, such as `filter`.
    pub name: &'static str,
    /// A value of TensorFlow's `DataType` enum; 0 if an attribute gives the type.
    pub dtype: u8,
    /// The attribute that holds its element type, such as `T`.
    pub type_attr: &'static str,
    /// For a list of one type, the attribute that holds its length.
    pub number_attr: &'static str,
    /// For a list of mixed types, the attribute that holds them.
    pub type_list_attr: &'static str,
    /// Whether it is a reference to a V1 variable, and not a value.
    pub is_ref: bool,
    /// What the op does to the resource behind this handle.
    pub access: Access,
    /// The op's XLA kernel asks for this input's value as it compiles.
    pub is_constant: bool,
    variadic: bool,
}

impl ArgDef {
    /// Whether it stands for a list, of any length.
    pub fn is_variadic(&self) -> bool {
        self.variadic
    }
}

/// One attribute that an op may have.
#[derive(Debug)]
pub struct AttrDef {
    /// The same in a GraphDef and in MLIR.
    pub name: &'static str,
    /// What its value must be.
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
    /// Whether a type attribute may hold this value of TensorFlow's `DataType` enum.
    pub fn allows(&self, dtype: u8) -> bool {
        self.allowed_dtypes == 0 || self.allowed_dtypes.checked_shr(dtype.into()).is_some_and(|bits| bits & 1 == 1)
    }
}

/// Declares an enum whose variants `ops.rs` spells by name.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        #[allow(missing_docs, reason = "the generated table spells these names")]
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
            /// The empty set.
            pub const NONE: Self = Self(0);
            $($(#[$flag_doc])* pub const $flag: Self = Self(1 << $bit);)*

            /// Whether all flags of `other` are set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any flag of `other` is set.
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
    Access(u8) {
        /// Depends on its contents.
        READ = 0,
        /// May change its contents.
        WRITE = 1,
        /// Makes it, or finds it by name.
        ALLOCATE = 2,
        /// Ends its life.
        FREE = 3,
    }
}

flags! {
    /// Facts about an op that passes ask for, so that they need no list of ops.
    Traits(u64) {
        /// Known to TensorFlow's MLIR dialects, not only to the op registry.
        REGISTERED = 0,
        /// Marked stateful in the op registry.
        STATEFUL = 1,
        /// Has no effects.
        PURE = 2,
        /// Has no effects beyond [`ArgDef::access`] and [`OpDef::state`].
        KNOWN_EFFECTS = 3,
        /// The order of its operands does not matter.
        COMMUTATIVE = 4,
        /// `f(f(x)) = f(x)`.
        IDEMPOTENT = 5,
        /// `f(f(x)) = x`.
        INVOLUTION = 6,
        /// They agree in both shape and element type, references aside.
        SAME_OPERANDS_AND_RESULT_TYPE = 7,
        /// Their element types may differ.
        SAME_OPERANDS_AND_RESULT_SHAPE = 8,
        /// Their shapes may differ.
        SAME_OPERANDS_AND_RESULT_ELEMENT = 9,
        /// The result's shape is the broadcast of the operands' shapes.
        BROADCASTS = 10,
        /// Must not be copied, even if it has no effects.
        CANNOT_DUPLICATE = 11,
        /// TensorFlow's dialect forbids replacing it by its value.
        NO_CONSTANT_FOLD = 12,
        /// Has several lists of operands, and an attribute with their lengths.
        OPERAND_SEGMENTS = 13,
        /// Has several lists of results, and an attribute with their lengths.
        RESULT_SEGMENTS = 14,
        /// Ends a block.
        TERMINATOR = 15,
        /// Its regions cannot use outer values.
        ISOLATED = 16,
        /// Its result is its `value` attribute.
        CONSTANT = 17,
        /// Calls one function once, with its operands as the arguments.
        CALL = 18,
        /// Elementwise arithmetic that may be hoisted out of a concatenation.
        CWISE_BINARY = 19,
        /// The same, with one operand.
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
        /// Stands for an instruction or a feature of XLA itself.
        XLA_PRIMITIVE = 29,
        /// Is not evaluated ahead of time, even if pure: its results may differ by device, or a pass looks for it.
        LEFT_TO_RUN_TIME = 30,
        /// Makes or works on a tensor array or a stack, which lives within one step.
        LOCAL_HANDLE = 31,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_op_decodes_and_is_found_by_name() {
        for kind in Kind::all() {
            assert_eq!(Kind::from_name(kind.name()), kind);
            assert!(kind.graph_name().is_none_or(|name| Kind::from_graph_name(name) == kind), "{kind:?}");
            let def = kind.def();
            assert!(def.attrs.is_sorted_by_key(|attr| attr.name), "{kind:?}");
            for arg in def.inputs.iter().chain(def.outputs) {
                let named = [arg.type_attr, arg.number_attr, arg.type_list_attr];
                assert!(named.iter().all(|name| name.is_empty() || def.attr(name).is_some()), "{kind:?}");
            }
        }
        assert_eq!(Kind::from_name("tf.A"), Kind::Unknown);
        assert_eq!(Kind::from_graph_name("func.call"), Kind::Unknown);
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
