//! The kinds of damage.

use fastrand::Rng;
use ir::{AttrView, Name};
use tf_dialect::prelude::*;
use tf_dialect::{limits, read_attr, read_type};

const NUMBERS: [i64; 16] =
    [0, 0, -1, -1, 1, 2, 3, 4, -2, 7, 300, 65_536, i32::MAX as i64, i32::MIN as i64, i64::MAX, i64::MIN];
const SIZES: [i64; 10] = [0, 0, 1, 1, 2, 3, DYNAMIC, 1 << 16, (1 << 31) - 1, 1 << 40];
const ODD_TYPES: [&str; 9] = [
    "i32",
    "index",
    "!tf_executor.control",
    "tensor<2xi7>",
    "tensor<2x!tf_type.f32ref>",
    "tensor<*x!tf_type.resource>",
    "tensor<!tf_type.resource<tensor<2xf32>>>",
    "tensor<2x!tf_type.resource<tensor<f32>, tensor<i32>>>",
    "tensor<!tf_type.variant<tensor<?xf32>>>",
];
const ODD_ATTRS: [&str; 15] = [
    "unit",
    "true",
    "-1",
    "1.5 : f32",
    "\"\"",
    "\"\\FF\\00\"",
    "[]",
    "[\"\", 1]",
    "{}",
    "@missing",
    "f32",
    "#tf_type.shape<*>",
    "#tf_type.func<\"\", {}>",
    "dense<\"a\"> : tensor<2x!tf_type.string>",
    "array<i32: 1>",
];

/// Damages one op, leaving each value defined before its uses.
pub fn somewhere(rng: &mut Rng, module: Module) {
    let ops = module.find_all(|_| true);
    let is_frame = |op: Op| op.kind().traits().intersects(Traits::ISOLATED | Traits::TERMINATOR);
    let [first, second, third, other] = [(); 4].map(|()| pick(rng, &ops));
    let op = [first, second].into_iter().find(|&op| !is_frame(op)).unwrap_or(third);
    match rng.u8(..27) {
        _ if op == module.op() => change_attr(rng, op, other),
        0..7 => change_attr(rng, op, other),
        7..12 => change_type(rng, op),
        12..15 => change_operands(rng, op),
        15..17 => rebuild(rng, op, other),
        17 => remove(rng, op),
        18 => {
            Builder::after(op).copy(op);
        }
        23..26 => resize_everywhere(rng, op, &ops),
        19..22 => make_operands_constant(rng, op),
        // Without declared shapes to contradict, other damage goes further.
        22 => {
            for result in ops.iter().flat_map(|op| op.results()).filter(|result| result.ty().is_tensor()) {
                result.set_type(Type::unranked(result.ty().element()));
            }
        }
        _ => {
            let blocks: Vec<Block> = op.blocks().collect();
            match rng.choice(blocks) {
                Some(block) if rng.bool() => {
                    block.add_arg(DType::F32.scalar(module.cx()));
                }
                Some(block) if block.parent_op() == Some(op) => block.region().into_iter().for_each(Region::clear),
                _ => remove(rng, op),
            }
        }
    }
    let is_whole = |func: &Func| !func.is_declaration() && func.body().last().is_some_and(|last| last.is(Kind::Return));
    for func in module.funcs().into_iter().filter(is_whole) {
        func.set_type(
            &Vec::from_iter(func.body().arg_types()),
            &Vec::from_iter(func.body().terminator().operand_types()),
        )
    }
}

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// The values that an op could use.
fn visible<'s>(op: Op<'s>) -> Vec<Value<'s>> {
    let in_function = [op].into_iter().chain(op.ancestors()).take_while(|op| !op.kind().has(Traits::ISOLATED));
    let before = |op: Op<'s>| op.block().ops().take_while(move |&earlier| earlier != op).flat_map(Op::results);
    in_function.flat_map(|op| op.block().args().chain(before(op))).collect()
}

fn change_list<T: Copy>(rng: &mut Rng, items: &mut Vec<T>, change: impl FnOnce(&mut Rng, Option<T>) -> T) {
    if items.is_empty() {
        return items.push(change(rng, None));
    }
    let (at, other) = (rng.usize(..items.len()), rng.usize(..items.len()));
    match rng.u8(..10) {
        0 => items.clear(),
        1 | 2 => {
            items.remove(at);
        }
        3 | 4 => items.insert(at, items[other]),
        5 => items.swap(at, other),
        _ => items[at] = change(rng, Some(items[at])),
    }
}

fn change_operands(rng: &mut Rng, op: Op) {
    let Some(value) = rng.choice(visible(op)) else { return };
    let mut operands: Vec<Value> = op.operands().collect();
    change_list(rng, &mut operands, |_, _| value);
    op.set_operands(operands);
}

fn make_operands_constant(rng: &mut Rng, op: Op) {
    let all = rng.bool();
    for (index, ty) in op.operand_types().enumerate() {
        let huge =
            || ty.with_shape(&[&[1 << 40], ty.shape().unwrap_or_default().get(1..).unwrap_or_default()].concat());
        let ty = if ty.num_elements().is_some_and(|count| count < 1 << 20) && rng.u8(..5) == 0 { huge() } else { ty };
        if let Some(shape) = ty.static_shape()
            && Tensor::can_encode(ty.dtype())
            && (all || rng.bool())
        {
            let value = Tensor::from_ints(op.cx(), ty.dtype(), shape, &[pick(rng, &NUMBERS)]).to_attr();
            op.set_operand(index, Builder::before(op).op(Kind::Const).attr("value", value).result(ty).value());
        }
    }
}

fn remove(rng: &mut Rng, op: Op) {
    let values = visible(op);
    let stand_in = |result: Value| {
        let alike: Vec<Value> = values.iter().copied().filter(|value| value.ty() == result.ty()).collect();
        rng.choice(alike).or(rng.choice(&values).copied())
    };
    if let Some(values) = op.results().map(stand_in).collect::<Option<Vec<_>>>() {
        op.replace_with(values);
    }
}

/// Gives an op another name, or one result more or less.
fn rebuild(rng: &mut Rng, op: Op, other: Op) {
    let cx = op.cx();
    let alike =
        |kind: &Kind| (kind.def().inputs.len(), kind.def().outputs.len()) == (op.num_operands(), op.num_results());
    let mut types: Vec<Type> = op.result_types().collect();
    let mut name = op.name();
    match rng.u8(..6) {
        0 => types.push(DType::F32.unranked(cx)),
        1 if op.results().next_back().is_some_and(|last| last.users().is_empty()) => {
            types.pop();
        }
        2 => name = other.name(),
        3 => name = Name::new(cx, Kind::from_index(rng.usize(1..Kind::COUNT)).name()),
        _ => {
            let kinds: Vec<Kind> = Kind::all().filter(|&kind| phase2_lowering::has_rule(kind)).filter(alike).collect();
            name = rng.choice(kinds).map_or(name, |kind| Name::new(cx, kind.name()));
        }
    }
    if op.kind().has(Traits::ISOLATED) || matches!(Kind::from_name(name.as_str()), Kind::Func | Kind::Module) {
        return;
    }
    let new =
        Builder::before(op).op(name).operands(op.operands()).attrs(op.attrs()).results(types).regions_of(op).build();
    for (old, new) in op.results().zip(new.results()) {
        old.replace_all_uses(new);
    }
    op.erase();
}

/// Changes the type of one value, or of all that have it.
fn change_type<'s>(rng: &mut Rng, op: Op<'s>) {
    let values = |op: Op<'s>| op.results().chain(op.blocks().flat_map(Block::args));
    let Some(value) = rng.choice(Vec::from_iter(values(op).chain(op.operands()))) else { return };
    let (old, new) = (value.ty(), other_type(rng, value.ty()));
    value.set_type(new);
    if let Some(module) = Module::around(op)
        && rng.bool()
    {
        module.walk(|op| {
            for value in values(op).filter(|value| value.ty() == old) {
                value.set_type(new);
            }
        });
    }
}

/// Replaces one of an op's sizes in all types and small constants, so that the program may well stay valid.
fn resize_everywhere<'s>(rng: &mut Rng, op: Op<'s>, ops: &[Op<'s>]) {
    let cx = op.cx();
    let sizes = op.operand_types().chain(op.result_types()).filter_map(Type::shape).flatten();
    let (Some(&old), new) = (rng.choice(Vec::from_iter(sizes)), pick(rng, &SIZES)) else { return };
    let resized = |sizes: &[i64]| Vec::from_iter(sizes.iter().map(|&size| if size == old { new } else { size }));
    let retyped = |ty: Type<'s>| {
        ty.shape().map(resized).filter(|shape| limits::allows_shape(shape)).map_or(ty, |shape| ty.with_shape(&shape))
    };
    for &op in ops {
        match op.attr("value").and_then(Attr::as_tensor).filter(|tensor| tensor.len() < 20) {
            Some(tensor) => {
                if let Some(values) = tensor.ints() {
                    op.set_attr(
                        "value",
                        Tensor::from_ints(cx, tensor.dtype(), tensor.shape(), &resized(&values)).to_attr(),
                    );
                }
            }
            None => {
                for value in op.results().chain(op.blocks().flat_map(Block::args)) {
                    value.set_type(
                        value.subtype().map_or(retyped(value.ty()), |held| value.with_subtypes(&[retyped(held)])),
                    );
                }
            }
        }
    }
}

fn other_type<'s>(rng: &mut Rng, ty: Type<'s>) -> Type<'s> {
    let mut shape = ty.shape().unwrap_or_default().to_vec();
    match (rng.u8(..10), ty.subtype()) {
        (choice, _) if choice == 0 || !ty.is_tensor() => read_type(ty.cx(), pick(rng, &ODD_TYPES)).unwrap(),
        (1..8, Some(held)) => {
            Some(other_type(rng, held)).filter(|held| held.is_tensor()).map_or(ty, |held| ty.with_subtypes(&[held]))
        }
        (1, _) => Type::unranked(ty.element()),
        (2 | 3, _) => ty.with_dtype(pick(rng, &Vec::from_iter(DType::all().filter(|&dtype| dtype != DType::Invalid)))),
        _ => {
            change_list(rng, &mut shape, |rng, _| pick(rng, &SIZES));
            if limits::allows_shape(&shape) { ty.with_shape(&shape) } else { ty }
        }
    }
}

fn change_attr(rng: &mut Rng, op: Op, other: Op) {
    let defaults = op
        .kind()
        .def()
        .attrs
        .iter()
        .filter_map(|def| Some((Name::new(op.cx(), def.name), op.attr_or_default(def.name)?)));
    let own = rng.u8(..8) > 0;
    let attrs: Vec<(Name, Attr)> = if own { op.attrs().chain(defaults).collect() } else { other.attrs().collect() };
    let declares = |name: &Name| ["function_type", "sym_name"].contains(&name.as_str());
    let mut is_dull = |value: Attr| value.as_str() == Some("") && rng.u8(..4) > 0;
    let attrs: Vec<_> = attrs.into_iter().filter(|(name, value)| !declares(name) && !is_dull(*value)).collect();
    let Some((name, value)) = rng.choice(attrs) else { return };
    match rng.u8(..8) {
        _ if !own => op.set_attr(name, value),
        0 => {
            op.remove_attr(name);
        }
        _ => op.set_attr(name, other_attr(rng, op, value)),
    }
    if let Some(constant) = op.attr("value").and_then(Attr::as_tensor)
        && op.num_results() == 1
    {
        op.result(0).set_type(constant.ty());
    }
}

fn other_attr<'s>(rng: &mut Rng, op: Op<'s>, attr: Attr<'s>) -> Attr<'s> {
    let cx = op.cx();
    let odd = read_attr(cx, pick(rng, &ODD_ATTRS)).unwrap();
    match attr.view() {
        _ if rng.u8(..8) == 0 => odd,
        AttrView::Bool(value) => Attr::of(cx, !value),
        AttrView::Int(..) => Attr::of(cx, pick(rng, &NUMBERS)),
        AttrView::Float(..) => Attr::of(cx, pick(rng, &[0.0, -1.0, f32::NAN, f32::INFINITY, f32::MAX])),
        AttrView::String(bytes) => {
            let mut bytes = bytes.to_vec();
            change_list(rng, &mut bytes, |rng, _| pick(rng, b"\0\x01\x02\x03\x7f\xff019-,.:/aZ"));
            Attr::string(cx, bytes)
        }
        AttrView::Type(ty) => Attr::of(cx, other_type(rng, ty)),
        AttrView::Array(items) => {
            let mut items = items.to_vec();
            change_list(rng, &mut items, |rng, item| other_attr(rng, op, item.unwrap_or(Attr::of(cx, 0i64))));
            Attr::array(cx, items)
        }
        AttrView::Dict(entries) if !entries.is_empty() => {
            let (name, value) = pick(rng, entries);
            if rng.bool() { attr.without(name) } else { attr.with(name, other_attr(rng, op, value)) }
        }
        AttrView::Symbol { .. } => {
            Module::around(op).and_then(|module| rng.choice(module.funcs())).map_or(odd, Func::reference)
        }
        AttrView::IntArray(values, _) => {
            let mut values: Vec<i32> = values.iter().map(|&value| value as i32).collect();
            change_list(rng, &mut values, |rng, _| pick(rng, &NUMBERS) as i32);
            Attr::i32_array(cx, &values)
        }
        AttrView::Dense(_) => {
            attr.as_tensor().and_then(|tensor| other_tensor(rng, &tensor)).map_or(odd, |new| new.to_attr())
        }
        _ => attr.as_shape().map_or(odd, |shape| {
            tf_dialect::attrs::shape(cx, other_type(rng, Type::tensor(shape, DType::F32.ty(cx))).shape())
        }),
    }
}

fn other_tensor<'s>(rng: &mut Rng, tensor: &Tensor<'s>) -> Option<Tensor<'s>> {
    let cx = tensor.ty().cx();
    if let Some(mut values) = tensor.ints().filter(|values| values.len() < 100 && rng.u8(..4) > 0) {
        change_list(rng, &mut values, |rng, _| pick(rng, &NUMBERS));
        let shape = if values.len() == tensor.len() { tensor.shape() } else { &[values.len() as i64] };
        return Some(Tensor::from_ints(cx, tensor.dtype(), shape, &values));
    }
    let ty = other_type(rng, tensor.ty());
    let shape = ty.static_shape().filter(|_| Tensor::can_encode(ty.dtype()))?;
    Some(Tensor::from_ints(cx, ty.dtype(), shape, &[pick(rng, &NUMBERS)]))
}
