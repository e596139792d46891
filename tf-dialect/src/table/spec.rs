//! Decodes the string that ends each line of `ops.rs`.
//!
//! ```text
//! spec  = args "|" args "|" attrs "|" states "|" types "|" shapes
//! arg   = name ":" ["&"] [[number_attr] "*"] (dtype | type_attr) [":" access]        "&" marks a reference
//! attr  = name ":" kind [":" flags [":" allowed dtypes, in hex]] ["=" default]
//! state = name ":" access
//! type  = type_attr ":" dtypes ":" dtypes ":" dtypes        what the XLA kernels of each backend take, in hex
//! ```
//! Items are separated by ";", and empty trailing parts are left out. `shapes.rs` describes a shape.
//! Flags are I(nherent), D(erived), R(equired) and P(opulated); access is r(ead), w(rite), a(llocate) and f(ree), or
//! c(onstant) for an input that XLA must know.

use super::{Access, ArgDef, AttrDef, AttrKind, KernelTypes, OpDef, State, Traits, shapes};

pub(super) fn decode(spec: &'static str, traits: Traits) -> OpDef {
    let [inputs, outputs, attrs, states, types, formulas] = fields(spec, '|');
    OpDef {
        inputs: list(inputs, arg),
        outputs: list(outputs, arg),
        attrs: list(attrs, attr),
        traits,
        state: list(states, state),
        kernel_types: list(types, kernel_types),
        shapes: list(formulas, shapes::formula),
    }
}

fn fields<const N: usize>(text: &'static str, separator: char) -> [&'static str; N] {
    // An array is searched by a plain loop, which on texts this short is faster than the search for a `char`.
    let mut parts = text.split([separator]);
    std::array::from_fn(|_| parts.next().unwrap_or(""))
}

fn list<T>(text: &'static str, item: fn(&'static str) -> T) -> &'static [T] {
    text.split_terminator([';']).map(item).collect::<Vec<_>>().leak()
}

fn arg(text: &'static str) -> ArgDef {
    let [name, marked, letters] = fields(text, ':');
    let counted = marked.trim_start_matches('&');
    let (number_attr, element) = counted.split_once('*').unwrap_or(("", counted));
    let dtype = element.parse().unwrap_or(0);
    let attr = if dtype == 0 { element } else { "" };
    let (type_attr, type_list_attr) = if counted.starts_with('*') { ("", attr) } else { (attr, "") };
    let (is_ref, variadic) = (marked.starts_with('&'), counted.contains('*'));
    let (access, is_constant) = (access(letters), letters.contains('c'));
    ArgDef { name, dtype, type_attr, number_attr, type_list_attr, is_ref, access, is_constant, variadic }
}

fn attr(text: &'static str) -> AttrDef {
    let (head, default) = text.split_once('=').map_or((text, None), |(head, default)| (head, Some(default)));
    let [name, kind, flags, allowed] = fields(head, ':');
    AttrDef {
        name,
        kind: AttrKind::named(kind),
        default,
        inherent: flags.contains('I'),
        derived: flags.contains('D'),
        required: flags.contains('R'),
        populated: flags.contains('P'),
        allowed_dtypes: u64::from_str_radix(allowed, 16).unwrap_or(0),
    }
}

fn state(text: &'static str) -> (State, Access) {
    let [name, letters] = fields(text, ':');
    (State::named(name), access(letters))
}

fn kernel_types(text: &'static str) -> KernelTypes {
    let [attr, cpu, gpu, tpu] = fields(text, ':');
    KernelTypes { attr, dtypes: [cpu, gpu, tpu].map(|mask| u64::from_str_radix(mask, 16).unwrap_or(0)) }
}

fn access(letters: &str) -> Access {
    [('r', Access::READ), ('w', Access::WRITE), ('a', Access::ALLOCATE), ('f', Access::FREE)]
        .into_iter()
        .filter(|(letter, _)| letters.contains(*letter))
        .fold(Access::NONE, |all, (_, access)| all | access)
}
