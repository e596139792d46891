//! Functions.

use std::ops::Deref;

use crate::{Attr, AttrKey, Block, Builder, Loc, Op, Type, TypeView, Value};

/// A `func.func`. Its signature is stored apart from its body: after changing the types of the body's arguments or
/// of what it returns, call [`Func::sync_type`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Func<'s>(Op<'s>);

impl<'s> Deref for Func<'s> {
    type Target = Op<'s>;

    fn deref(&self) -> &Op<'s> {
        &self.0
    }
}

impl<'s> Func<'s> {
    /// The name of a function's op.
    pub const OP_NAME: &'static str = "func.func";

    /// A private function with the given body, in no module yet; see [`crate::SymbolTable::insert`].
    /// A body that does not end in its `func.return` yet needs a [`Func::sync_type`] once it does.
    pub fn new(name: &str, body: Block<'s>, loc: Loc<'s>) -> Func<'s> {
        let op = Builder::detached(body.cx(), loc)
            .op(Func::OP_NAME)
            .attr("sym_name", name)
            .attr("sym_visibility", "private");
        let func = Func(op.attr("function_type", Type::function(body.cx(), &[], &[])).region([body]).build());
        func.sync_type();
        func
    }

    /// The op as a function, if it is one.
    pub fn cast(op: Op<'s>) -> Option<Func<'s>> {
        (op.name() == Func::OP_NAME).then_some(Func(op))
    }

    /// The function that is `op` or encloses it.
    pub fn around(op: Op<'s>) -> Option<Func<'s>> {
        std::iter::once(op).chain(op.ancestors()).find_map(Func::cast)
    }

    /// The `func.func` op.
    pub fn op(self) -> Op<'s> {
        self.0
    }

    /// A deep copy that is in no module.
    pub fn duplicate(self) -> Func<'s> {
        Func(self.0.detached_copy())
    }

    /// The name without its `@`.
    pub fn symbol(self) -> &'s str {
        self.str_attr("sym_name").unwrap_or_default()
    }

    /// `@name`, for a caller's attribute.
    pub fn reference(self) -> Attr<'s> {
        Attr::symbol(self.cx(), self.symbol())
    }

    /// Whether it can be called from outside its module.
    pub fn is_public(self) -> bool {
        self.str_attr("sym_visibility").is_none_or(|visibility| visibility == "public")
    }

    /// Makes it public or private.
    pub fn set_public(self, public: bool) {
        if public { _ = self.remove_attr("sym_visibility") } else { self.set_attr("sym_visibility", "private") }
    }

    /// Whether this only declares a function, without a body.
    pub fn is_declaration(self) -> bool {
        self.region(0).first().is_none()
    }

    /// The arguments of its body.
    pub fn args(self) -> impl DoubleEndedIterator<Item = Value<'s>> + ExactSizeIterator + Clone {
        self.body().args()
    }

    /// One argument of its body.
    pub fn arg(self, index: usize) -> Value<'s> {
        self.body().arg(index)
    }

    /// The terminator of the last block: the `func.return`, in a function of one block.
    pub fn terminator(self) -> Op<'s> {
        self.region(0).blocks().next_back().expect("a function with a body").terminator()
    }

    fn signature(self) -> (&'s [Type<'s>], &'s [Type<'s>]) {
        match self.attr("function_type").and_then(Attr::as_type).map(Type::view) {
            Some(TypeView::Function { inputs, results }) => (inputs, results),
            _ => (&[], &[]),
        }
    }

    /// The argument types of the signature.
    pub fn input_types(self) -> &'s [Type<'s>] {
        self.signature().0
    }

    /// The result types of the signature.
    pub fn output_types(self) -> &'s [Type<'s>] {
        self.signature().1
    }

    /// Declares a type, and leaves the body as it is.
    pub fn set_type(self, inputs: &[Type<'s>], outputs: &[Type<'s>]) {
        self.set_attr("function_type", Type::function(self.cx(), inputs, outputs));
    }

    /// Makes the signature agree with the body. Added arguments and results get no attributes.
    pub fn sync_type(self) {
        let inputs: Vec<Type> = self.body().arg_types().collect();
        let returns = self.blocks().filter_map(Block::last).find(|op| op.name() == "func.return");
        let outputs: Vec<Type> = returns.map(|op| op.operand_types().collect()).unwrap_or_default();
        let resized = inputs.len() != self.input_types().len() || outputs.len() != self.output_types().len();
        self.set_type(&inputs, &outputs);
        if resized {
            self.set_arg_attrs(self.arg_attrs());
            self.set_result_attrs(self.result_attrs());
        }
    }

    /// Drops the arguments that `keep` rejects, which must be unused; see [`Block::retain_args`].
    pub fn retain_args(self, keep: impl Fn(usize) -> bool) {
        let attrs = retained(self.arg_attrs(), &keep);
        _ = self.body().retain_args(&keep);
        self.set_arg_attrs(attrs);
        self.sync_type();
    }

    /// Drops the results that `keep` rejects.
    pub fn retain_results(self, keep: impl Fn(usize) -> bool) {
        self.set_result_attrs(retained(self.result_attrs(), &keep));
        self.terminator().set_operands(retained(self.terminator().operands(), &keep));
        self.sync_type();
    }

    /// An attribute of one argument.
    pub fn arg_attr(self, index: usize, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        self.attr("arg_attrs")?.as_array()?.get(index)?.get(name)
    }

    /// An attribute of one result.
    pub fn result_attr(self, index: usize, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        self.attr("res_attrs")?.as_array()?.get(index)?.get(name)
    }

    /// One dictionary for each argument. Edit them with [`Attr::with`] and store them all at once: there is no
    /// setter for a single argument, which would be quadratic.
    pub fn arg_attrs(self) -> Vec<Attr<'s>> {
        self.dictionaries("arg_attrs", self.input_types().len())
    }

    /// Stores what [`Func::arg_attrs`] gives.
    pub fn set_arg_attrs(self, dictionaries: Vec<Attr<'s>>) {
        self.set_dictionaries("arg_attrs", dictionaries);
    }

    /// One dictionary for each result.
    pub fn result_attrs(self) -> Vec<Attr<'s>> {
        self.dictionaries("res_attrs", self.output_types().len())
    }

    /// Stores what [`Func::result_attrs`] gives.
    pub fn set_result_attrs(self, dictionaries: Vec<Attr<'s>>) {
        self.set_dictionaries("res_attrs", dictionaries);
    }

    fn dictionaries(self, name: &'static str, count: usize) -> Vec<Attr<'s>> {
        let mut dictionaries = self.attr(name).and_then(Attr::as_array).unwrap_or_default().to_vec();
        dictionaries.resize(count, Attr::empty_dict(self.cx()));
        dictionaries
    }

    fn set_dictionaries(self, name: &'static str, dictionaries: Vec<Attr<'s>>) {
        let empty = Attr::empty_dict(self.cx());
        if dictionaries.iter().all(|&dictionary| dictionary == empty) {
            self.remove_attr(name);
        } else {
            self.set_attr(name, Attr::array(self.cx(), dictionaries));
        }
    }
}

fn retained<T>(items: impl IntoIterator<Item = T>, keep: impl Fn(usize) -> bool) -> Vec<T> {
    items.into_iter().enumerate().filter(|(index, _)| keep(*index)).map(|(_, item)| item).collect()
}
