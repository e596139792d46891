//! Modules, and finding their functions by name.

use std::ops::Deref;

use crate::parallel::Handle;
use crate::{Attr, AttrView, Block, Builder, Context, Func, Loc, Map, Op, Sent};

/// A `builtin.module`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Module<'s>(Op<'s>);

impl<'s> Deref for Module<'s> {
    type Target = Op<'s>;

    fn deref(&self) -> &Op<'s> {
        &self.0
    }
}

impl<'s> Module<'s> {
    /// The name of a module's op.
    pub const OP_NAME: &'static str = "builtin.module";

    /// An empty module.
    pub fn new(cx: Context<'s>, loc: Loc<'s>) -> Module<'s> {
        Module(Builder::detached(cx, loc).op(Module::OP_NAME).region([Block::new(cx, [])]).build())
    }

    /// The op as a module, if it is one.
    pub fn cast(op: Op<'s>) -> Option<Module<'s>> {
        (op.name() == Module::OP_NAME).then_some(Module(op))
    }

    /// The innermost module that is `op` or encloses it.
    pub fn around(op: Op<'s>) -> Option<Module<'s>> {
        std::iter::once(op).chain(op.ancestors()).find_map(Module::cast)
    }

    /// The `builtin.module` op.
    pub fn op(self) -> Op<'s> {
        self.0
    }

    /// A deep copy.
    pub fn duplicate(self) -> Module<'s> {
        Module(self.0.detached_copy())
    }

    /// The functions directly in this module that have a body.
    pub fn funcs(self) -> Vec<Func<'s>> {
        self.body().ops().filter_map(Func::cast).filter(|func| !func.is_declaration()).collect()
    }

    /// The modules directly in this one.
    pub fn modules(self) -> Vec<Module<'s>> {
        self.body().ops().filter_map(Module::cast).collect()
    }

    /// Finds a function by a linear search; for more than one, make a [`SymbolTable`].
    pub fn func(self, name: &str) -> Option<Func<'s>> {
        self.body().ops().filter_map(Func::cast).find(|func| func.symbol() == name)
    }
}

/// The symbols of one module, by name. Tasks that read the module may share this.
pub struct SymbolTable<'s> {
    module: Sent<'s, Module<'s>>,
    symbols: Map<&'s str, Sent<'s, Op<'s>>>,
    next_suffix: usize,
}

impl<'s> SymbolTable<'s> {
    /// Lists what the module holds now. Only its own insertions keep it up to date.
    pub fn new(module: Module<'s>) -> SymbolTable<'s> {
        let symbols = module.body().ops().filter_map(|op| Some((op.str_attr("sym_name")?, op.sent()))).collect();
        SymbolTable { module: module.sent(), symbols, next_suffix: 0 }
    }

    /// The module that this was made of.
    pub fn module(&self) -> Module<'s> {
        self.module.get()
    }

    /// Any op with a `sym_name`.
    pub fn symbol(&self, name: &str) -> Option<Op<'s>> {
        self.symbols.get(name).map(|op| op.get()).filter(|op| !op.is_erased())
    }

    /// A function, which may be only a declaration.
    pub fn get(&self, name: &str) -> Option<Func<'s>> {
        self.symbol(name).and_then(Func::cast)
    }

    /// The function that `@name` or `@module::@name` refers to.
    pub fn resolve(&self, reference: Attr<'s>) -> Option<Func<'s>> {
        let AttrView::Symbol { root, nested } = reference.view() else { return None };
        let inner = |outer: Op<'s>, name: &Attr| {
            Module::cast(outer)?.body().ops().find(|op| op.str_attr("sym_name") == name.as_symbol())
        };
        Func::cast(nested.iter().try_fold(self.symbol(root)?, inner)?)
    }

    /// The function, with a body, that an attribute of `op` refers to.
    pub fn callee(&self, op: Op<'s>, attr: impl crate::AttrKey<'s>) -> Option<Func<'s>> {
        self.resolve(op.attr(attr)?).filter(|func| !func.is_declaration())
    }

    /// Adds a function at the end of the module. If its name is taken, it gets a suffix: `_0`, `_1`, ...
    pub fn insert(&mut self, func: Func<'s>) -> Func<'s> {
        self.insert_at(Builder::at_end(self.module().body()), func)
    }

    /// [`SymbolTable::insert`] at a given position.
    pub fn insert_at(&mut self, position: Builder<'s>, func: Func<'s>) -> Func<'s> {
        let wanted = func.symbol();
        while self.symbol(func.symbol()).is_some_and(|other| other != func.op()) {
            func.set_attr("sym_name", format!("{wanted}_{}", self.next_suffix));
            self.next_suffix += 1;
        }
        self.symbols.insert(func.symbol(), position.insert(func.op()).sent());
        func
    }
}
