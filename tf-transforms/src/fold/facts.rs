//! Asks an op's lowering rule what follows from its operands. Models repeat their layers, so most questions recur.

use phase2_lowering::{Description, Evaluation, Want, evaluate};
use smallvec::SmallVec;
use tf_dialect::prelude::*;

/// The elements of a small integer tensor, some of which may be unknown.
pub(crate) type Entries = Few<Option<i64>>;

/// What is known of a tensor. It is interned, so that questions and answers are compared and kept as words.
#[derive(Clone, Copy)]
pub(crate) enum Fact<'s> {
    Type(Type<'s>),
    /// A dense attribute.
    Constant(Attr<'s>),
    /// An array: the static type, and then an integer or a unit for each element.
    Partial(Attr<'s>),
}

impl<'s> Fact<'s> {
    /// `None` unless the attribute holds numbers.
    pub(crate) fn of_constant(attr: Attr<'s>) -> Option<Fact<'s>> {
        if matches!(attr.view(), ir::AttrView::Dense(_)) { Some(Fact::Constant(attr)) } else { None }
    }

    /// The vector of the sizes in a shape, with the element type of `like`.
    pub(crate) fn of_shape(like: Type<'s>, shape: &[i64]) -> Option<Fact<'s>> {
        if !shape.contains(&DYNAMIC) {
            return Some(Fact::Constant(super::vector(like, shape)?.to_attr()));
        }
        let entries = shape.iter().map(|&size| if size == DYNAMIC { None } else { Some(size) });
        Some(Fact::partial(like.with_shape(&[shape.len() as i64]), entries))
    }

    fn partial(ty: Type<'s>, entries: impl IntoIterator<Item = Option<i64>>) -> Fact<'s> {
        let cx = ty.cx();
        let entries = entries.into_iter().map(|entry| entry.map_or(Attr::unit(cx), |number| Attr::of(cx, number)));
        Fact::Partial(Attr::array(cx, [Attr::of(cx, ty)].into_iter().chain(entries)))
    }

    pub(crate) fn ty(self) -> Type<'s> {
        match self {
            Fact::Type(ty) => ty,
            Fact::Constant(attr) => attr.as_dense().expect("a constant is dense").ty,
            Fact::Partial(attr) => attr.as_array().and_then(|parts| parts[0].as_type()).expect("the type comes first"),
        }
    }

    pub(crate) fn constant(self) -> Option<Attr<'s>> {
        if let Fact::Constant(attr) = self { Some(attr) } else { None }
    }

    /// The elements, if the tensor is small enough to hold a shape or paddings.
    pub(crate) fn entries(self) -> Option<Entries> {
        let count = self.ty().num_elements().filter(|&count| count <= 2 * tf_dialect::limits::RANK as i64)? as usize;
        match self {
            Fact::Type(_) => Some(Entries::from_elem(None, count)),
            Fact::Constant(attr) => {
                let tensor = attr.as_tensor()?;
                (0..count).map(|index| tensor.int(index).map(Some)).collect()
            }
            Fact::Partial(attr) => Some(attr.as_array()?[1..].iter().map(|entry| entry.as_int()).collect()),
        }
    }

    fn id(self) -> usize {
        match self {
            Fact::Type(ty) => ty.id(),
            Fact::Constant(attr) | Fact::Partial(attr) => attr.id(),
        }
    }

    fn to_attr(self) -> Attr<'s> {
        match self {
            Fact::Type(ty) => Attr::of(ty.cx(), ty),
            Fact::Constant(attr) | Fact::Partial(attr) => attr,
        }
    }

    fn from_attr(attr: Attr<'s>) -> Fact<'s> {
        attr.as_type().map(Fact::Type).or_else(|| Fact::of_constant(attr)).unwrap_or(Fact::Partial(attr))
    }

    fn to_description(self) -> Option<Description<'s>> {
        Some(match self {
            Fact::Type(ty) => Description::Type(ty),
            Fact::Constant(attr) => Description::Constant(attr.as_tensor()?),
            Fact::Partial(_) => Description::Partial(self.ty(), self.entries()?.to_vec()),
        })
    }

    fn from_description(description: Description<'s>) -> Fact<'s> {
        match description {
            Description::Type(ty) => Fact::Type(ty),
            Description::Constant(tensor) => Fact::Constant(tensor.to_attr()),
            Description::Partial(ty, entries) => Fact::partial(ty, entries),
        }
    }
}

/// Evaluates an op as far as that is cheap, unless an equal one has been.
pub(crate) fn remembered<'s>(op: Op<'s>, operands: &[Fact<'s>], want: Want) -> Option<Few<Fact<'s>>> {
    let cx = op.cx();
    let mut question: SmallVec<[usize; 16]> = SmallVec::new();
    question.extend([op.name().id(), op.dictionary().id(), want as usize, operands.len()]);
    question.extend(operands.iter().map(|operand| operand.id()));
    question.extend(op.result_types().map(Type::id));
    // Unknown sizes and integers are equal where an operand recurs: `n - n` is 0, and `n - m` is not.
    let mut first_positions = Map::default();
    for (position, operand) in op.operands().enumerate() {
        if operand.dtype().is_integer() || operand.ty().static_shape().is_none() {
            question.push(*first_positions.entry(operand).or_insert(position));
        }
    }
    let answer = cx.remembered(&question, || {
        let results = evaluated(op, operands, want, 0).0?;
        Some(Attr::array(cx, results.into_iter().map(Fact::to_attr)))
    })?;
    Some(answer.as_array()?.iter().copied().map(Fact::from_attr).collect())
}

/// The results, and the work that they took.
pub(super) fn evaluated<'s>(
    op: Op<'s>,
    operands: &[Fact<'s>],
    want: Want,
    budget: usize,
) -> (Option<Few<Fact<'s>>>, usize) {
    let operands: Option<Few<Description>> = operands.iter().map(|operand| operand.to_description()).collect();
    let Some(operands) = operands else { return (None, 0) };
    let Evaluation { results, work } = evaluate(op, &operands, want, budget);
    (results.map(|results| results.into_iter().map(Fact::from_description).collect()), work)
}
