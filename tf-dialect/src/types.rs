//! What TensorFlow's types mean: element types, the subtypes of handles, and how much two types agree.

use std::sync::LazyLock;

use ir::{DYNAMIC, Facts, Few, Memo, Type, TypeView, Value};
use itertools::Itertools;

use crate::DType;

/// `!tf_executor.control`
pub fn control() -> Type {
    static CONTROL: LazyLock<Type> = LazyLock::new(|| Type::opaque("tf_executor", "control"));
    *CONTROL
}

/// `!tf_executor.token`
pub fn token() -> Type {
    Type::opaque("tf_executor", "token")
}

/// The element type `!tf_type.resource<...>` or `!tf_type.variant<...>`. Other types have no subtypes.
pub fn handle(dtype: DType, subtypes: &[Type]) -> Type {
    if subtypes.is_empty() || !matches!(dtype, DType::Resource | DType::Variant) {
        return dtype.ty();
    }
    let make = || Type::opaque("tf_type", &format!("{}<{}>", dtype.name(), subtypes.iter().format(", ")));
    thread_local!(static HANDLES: Memo<(DType, Type), Type> = const { Memo::new() });
    if let &[only] = subtypes { HANDLES.with(|memo| memo.get((dtype, only), make)) } else { make() }
}

/// A scalar handle to a variable that holds a `subtype`.
pub fn resource(subtype: Type) -> Type {
    Type::ranked(&[], handle(DType::Resource, &[subtype]))
}

#[derive(Clone, Copy)]
struct Element {
    dtype: DType,
    is_ref: bool,
    subtypes: &'static [Type],
}

#[inline]
fn element_of(ty: Type) -> Element {
    static ELEMENTS: Facts<Element> = Facts::new();
    *ELEMENTS.get(ty.id(), || if ty.is_tensor() { element_of(ty.element()) } else { decode(ty) })
}

fn decode(element: Type) -> Element {
    let plain = |dtype: Option<DType>| Element { dtype: dtype.unwrap_or(DType::Invalid), is_ref: false, subtypes: &[] };
    let by_text = |text: &str| DType::all().find(|dtype| dtype.text() == text);
    let TypeView::Opaque { dialect: "tf_type", data } = element.view() else { return plain(by_text(element.text())) };
    if let Some(dtype) = DType::referred_to_by(data) {
        return Element { is_ref: true, ..plain(Some(dtype)) };
    }
    let (name, list) = data.split_once('<').unwrap_or((data, ">"));
    let subtypes = crate::read::read_types(list.strip_suffix('>').unwrap_or(list)).unwrap_or_default();
    Element { subtypes: subtypes.leak(), ..plain(DType::all().find(|dtype| dtype.name() == name)) }
}

/// TensorFlow's view of a type, or of the type of a value. It applies to tensors and to element types alike.
pub trait TfType: Copy {
    fn as_type(self) -> Type;

    /// The element type; that of a reference is the one it refers to, and that of a control is `Invalid`.
    #[inline]
    fn dtype(self) -> DType {
        element_of(self.as_type()).dtype
    }

    /// Whether this is a reference variable's type, such as `!tf_type.f32ref`.
    fn is_ref(self) -> bool {
        element_of(self.as_type()).is_ref
    }

    fn is_resource(self) -> bool {
        self.dtype() == DType::Resource
    }

    fn is_variant(self) -> bool {
        self.dtype() == DType::Variant
    }

    #[inline]
    fn is_control(self) -> bool {
        self.as_type() == control()
    }

    /// What a resource or variant is known to hold.
    fn subtypes(self) -> &'static [Type] {
        element_of(self.as_type()).subtypes
    }

    /// The subtype, if there is exactly one.
    fn subtype(self) -> Option<Type> {
        self.subtypes().iter().copied().exactly_one().ok()
    }

    /// A tensor of the same shape.
    fn with_dtype(self, dtype: DType) -> Type {
        self.as_type().with_element(dtype.ty())
    }

    /// A resource or variant tensor of the same shape that holds something else.
    fn with_subtypes(self, subtypes: &[Type]) -> Type {
        self.as_type().with_element(handle(self.dtype(), subtypes))
    }

    /// The type that a reference refers to; any other type is its own.
    fn without_ref(self) -> Type {
        match self.as_type() {
            ty if !ty.is_ref() => ty,
            ty if ty.is_tensor() => ty.with_dtype(ty.dtype()),
            ty => ty.dtype().ty(),
        }
    }
}

impl TfType for Type {
    #[inline]
    fn as_type(self) -> Type {
        self
    }
}

impl TfType for Value {
    #[inline]
    fn as_type(self) -> Type {
        self.ty()
    }
}

/// Whether one tensor could have both types. References count as what they refer to.
pub fn compatible(a: Type, b: Type) -> bool {
    a == b || refine(a, b).is_some()
}

/// Whether one tensor could have both shapes.
pub fn compatible_shapes(a: Option<&[i64]>, b: Option<&[i64]>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return true };
    a.len() == b.len() && a.iter().zip(b).all(|(&x, &y)| x == y || x == DYNAMIC || y == DYNAMIC)
}

/// The type that says all that either type says; `None` if they contradict each other.
pub fn refine(a: Type, b: Type) -> Option<Type> {
    if a == b {
        return Some(a);
    }
    if !a.is_tensor() || !b.is_tensor() || !compatible_shapes(a.shape(), b.shape()) {
        return None;
    }
    let element = refine_element(a.element(), b.element())?;
    Some(match (a.shape(), b.shape()) {
        (Some(x), Some(y)) => Type::ranked(&x.iter().zip(y).map(|(&x, &y)| x.max(y)).collect::<Few<_>>(), element),
        (x, y) => Type::tensor(x.or(y), element),
    })
}

fn refine_element(a: Type, b: Type) -> Option<Type> {
    if a == b {
        return Some(a);
    }
    if a.dtype() != b.dtype() || a.dtype() == DType::Invalid {
        return None;
    }
    match (a.subtypes(), b.subtypes()) {
        (_, []) => Some(a.without_ref()),
        ([], _) => Some(b),
        (x, y) => {
            let merged: Option<Few<Type>> = x.iter().zip(y).map(|(&x, &y)| refine(x, y)).collect();
            match merged.filter(|_| x.len() == y.len()) {
                Some(merged) => Some(handle(a.dtype(), &merged)),
                // A variant's subtype is only a hint: a tensor list's elements may change shape.
                None => a.is_variant().then_some(a),
            }
        }
    }
}

/// The type that says only what both types say; `None` if their element types differ.
pub fn join(a: Type, b: Type) -> Option<Type> {
    if a == b {
        return Some(a);
    }
    if !a.is_tensor() || !b.is_tensor() || a.dtype() != b.dtype() {
        return None;
    }
    let (x, y) = (a.subtypes(), b.subtypes());
    let subtypes: Option<Few<Type>> = x.iter().zip(y).map(|(&x, &y)| join(x, y)).collect();
    let element = handle(a.dtype(), &subtypes.filter(|_| x.len() == y.len()).unwrap_or_default());
    Some(match (a.shape(), b.shape()) {
        (Some(x), Some(y)) if x.len() == y.len() => {
            let shape: Few<i64> = x.iter().zip(y).map(|(&x, &y)| if x == y { x } else { DYNAMIC }).collect();
            Type::ranked(&shape, element)
        }
        _ => Type::unranked(element),
    })
}
