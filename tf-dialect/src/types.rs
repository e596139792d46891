//! What TensorFlow's types mean: element types, the subtypes of handles, and how much two types agree.

use ir::{Context, DYNAMIC, Few, Slot, Type, TypeView, Value};
use itertools::Itertools;

use crate::DType;

/// `!tf_executor.control`
#[inline]
pub fn control(cx: Context) -> Type {
    static CONTROL: Slot = Slot::new();
    CONTROL.ty(cx, || Type::opaque(cx, "tf_executor", "control", &[]))
}

/// `!tf_executor.token`
pub fn token(cx: Context) -> Type {
    Type::opaque(cx, "tf_executor", "token", &[])
}

/// The element type `!tf_type.resource<...>` or `!tf_type.variant<...>`. Other types have no subtypes.
pub fn handle<'s>(cx: Context<'s>, dtype: DType, subtypes: &[Type<'s>]) -> Type<'s> {
    if subtypes.is_empty() || !matches!(dtype, DType::Resource | DType::Variant) {
        return dtype.ty(cx);
    }
    Type::opaque(cx, "tf_type", dtype.name(), subtypes)
}

/// A scalar handle to a variable that holds a `subtype`.
pub fn resource(subtype: Type) -> Type {
    Type::ranked(&[], handle(subtype.cx(), DType::Resource, &[subtype]))
}

/// In a type's tag, beside the number of its `DType`.
const IS_REFERENCE: u32 = 1 << 16;

#[inline]
fn tag_of(ty: Type) -> u32 {
    ty.tag(|| {
        let element = ty.element();
        let number = |dtype: Option<DType>| dtype.unwrap_or(DType::Invalid) as u32;
        let TypeView::Opaque { dialect: "tf_type", name, .. } = element.view() else {
            return number(DType::all().find(|dtype| dtype.text() == element.text()));
        };
        match DType::referred_to_by(name) {
            Some(dtype) => dtype as u32 | IS_REFERENCE,
            None => number(DType::all().find(|dtype| dtype.name() == name)),
        }
    })
}

/// TensorFlow's view of a type, or of the type of a value. It applies to tensors and to element types alike.
pub trait TfType<'s>: Copy {
    /// The type that the other methods read.
    fn as_type(self) -> Type<'s>;

    /// The element type; that of a reference is the one it refers to, and that of a control is `Invalid`.
    #[inline]
    fn dtype(self) -> DType {
        DType::from_number((tag_of(self.as_type()) & !IS_REFERENCE) as i32).unwrap_or(DType::Invalid)
    }

    /// Whether this is a reference variable's type, such as `!tf_type.f32ref`.
    fn is_ref(self) -> bool {
        tag_of(self.as_type()) & IS_REFERENCE != 0
    }

    /// Whether it holds the handle of a variable, a table or other state.
    fn is_resource(self) -> bool {
        self.dtype() == DType::Resource
    }

    /// Whether it holds an opaque object, such as a tensor list or a dataset.
    fn is_variant(self) -> bool {
        self.dtype() == DType::Variant
    }

    /// Whether it is `!tf_executor.control`, which orders ops and carries no data.
    #[inline]
    fn is_control(self) -> bool {
        self.as_type() == control(self.as_type().cx())
    }

    /// What a resource or variant is known to hold.
    fn subtypes(self) -> &'s [Type<'s>] {
        if let TypeView::Opaque { parameters, .. } = self.as_type().element().view() { parameters } else { &[] }
    }

    /// The subtype, if there is exactly one.
    fn subtype(self) -> Option<Type<'s>> {
        self.subtypes().iter().copied().exactly_one().ok()
    }

    /// A tensor of the same shape.
    fn with_dtype(self, dtype: DType) -> Type<'s> {
        self.as_type().with_element(dtype.ty(self.as_type().cx()))
    }

    /// A resource or variant tensor of the same shape that holds something else.
    fn with_subtypes(self, subtypes: &[Type<'s>]) -> Type<'s> {
        self.as_type().with_element(handle(self.as_type().cx(), self.dtype(), subtypes))
    }

    /// The type that a reference refers to; any other type is its own.
    fn without_ref(self) -> Type<'s> {
        match self.as_type() {
            ty if !ty.is_ref() => ty,
            ty if ty.is_tensor() => ty.with_dtype(ty.dtype()),
            ty => ty.dtype().ty(self.as_type().cx()),
        }
    }
}

impl<'s> TfType<'s> for Type<'s> {
    #[inline]
    fn as_type(self) -> Type<'s> {
        self
    }
}

impl<'s> TfType<'s> for Value<'s> {
    #[inline]
    fn as_type(self) -> Type<'s> {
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
pub fn refine<'s>(a: Type<'s>, b: Type<'s>) -> Option<Type<'s>> {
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

fn refine_element<'s>(a: Type<'s>, b: Type<'s>) -> Option<Type<'s>> {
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
            match merged {
                Some(merged) if x.len() == y.len() => Some(handle(a.cx(), a.dtype(), &merged)),
                // A variant's subtype is only a hint: a tensor list's elements may change shape.
                _ if a.is_variant() => Some(a),
                _ => None,
            }
        }
    }
}

/// The type that says only what both types say; `None` if their element types differ.
pub fn join<'s>(a: Type<'s>, b: Type<'s>) -> Option<Type<'s>> {
    if a == b {
        return Some(a);
    }
    if !a.is_tensor() || !b.is_tensor() || a.dtype() != b.dtype() {
        return None;
    }
    let (x, y) = (a.subtypes(), b.subtypes());
    let subtypes: Option<Few<Type>> =
        if x.len() == y.len() { x.iter().zip(y).map(|(&x, &y)| join(x, y)).collect() } else { None };
    let element = handle(a.cx(), a.dtype(), &subtypes.unwrap_or_default());
    Some(match (a.shape(), b.shape()) {
        (Some(x), Some(y)) if x.len() == y.len() => {
            let shape: Few<i64> = x.iter().zip(y).map(|(&x, &y)| if x == y { x } else { DYNAMIC }).collect();
            Type::ranked(&shape, element)
        }
        _ => Type::unranked(element),
    })
}
