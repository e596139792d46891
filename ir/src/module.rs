//! Modules, and finding their functions by name.

use std::ops::Deref;

use crate::{Attr, AttrView, Block, Builder, Func, Loc, Map, Op};

/// A `builtin.module`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Module(Op);

impl Deref for Module {
    type Target = Op;

    fn deref(&self) -> &Op {
        &self.0
    }
}

impl Module {
    pub const OP_NAME: &str = "builtin.module";

    /// An empty module.
    pub fn new(loc: Loc) -> Module {
        Module(Builder::detached(loc).op(Module::OP_NAME).region([Block::new([])]).build())
    }

    pub fn cast(op: Op) -> Option<Module> {
        (op.name() == Module::OP_NAME).then_some(Module(op))
    }

    /// The innermost module that is `op` or encloses it.
    pub fn around(op: Op) -> Option<Module> {
        std::iter::once(op).chain(op.ancestors()).find_map(Module::cast)
    }

    pub fn op(self) -> Op {
        self.0
    }

    /// A deep copy.
    pub fn duplicate(self) -> Module {
        Module(self.0.detached_copy())
    }

    /// The functions directly in this module that have a body.
    pub fn funcs(self) -> Vec<Func> {
        self.body().ops().filter_map(Func::cast).filter(|func| !func.is_declaration()).collect()
    }

    /// The modules directly in this one.
    pub fn modules(self) -> Vec<Module> {
        self.body().ops().filter_map(Module::cast).collect()
    }

    /// Finds a function by a linear search; for more than one, make a [`SymbolTable`].
    pub fn func(self, name: &str) -> Option<Func> {
        self.body().ops().filter_map(Func::cast).find(|func| func.symbol() == name)
    }
}

/// The symbols of one module, by name.
pub struct SymbolTable {
    module: Module,
    symbols: Map<&'static str, Op>,
    next_suffix: usize,
}

impl SymbolTable {
    pub fn new(module: Module) -> SymbolTable {
        let symbols = module.body().ops().filter_map(|op| Some((op.str_attr("sym_name")?, op))).collect();
        SymbolTable { module, symbols, next_suffix: 0 }
    }

    pub fn module(&self) -> Module {
        self.module
    }

    /// Any op with a `sym_name`.
    pub fn symbol(&self, name: &str) -> Option<Op> {
        self.symbols.get(name).copied().filter(|op| !op.is_erased())
    }

    /// A function, which may be only a declaration.
    pub fn get(&self, name: &str) -> Option<Func> {
        self.symbol(name).and_then(Func::cast)
    }

    /// The function that `@name` or `@module::@name` refers to.
    pub fn resolve(&self, reference: Attr) -> Option<Func> {
        let AttrView::Symbol { root, nested } = reference.view() else { return None };
        let inner = |outer: Op, name: &Attr| {
            Module::cast(outer)?.body().ops().find(|op| op.str_attr("sym_name") == name.as_symbol())
        };
        Func::cast(nested.iter().try_fold(self.symbol(root)?, inner)?)
    }

    /// The function, with a body, that an attribute of `op` refers to.
    pub fn callee(&self, op: Op, attr: &str) -> Option<Func> {
        self.resolve(op.attr(attr)?).filter(|func| !func.is_declaration())
    }

    /// Adds a function at the end of the module. If its name is taken, it gets a suffix: `_0`, `_1`, ...
    pub fn insert(&mut self, func: Func) -> Func {
        self.insert_at(Builder::at_end(self.module.body()), func)
    }

    /// [`SymbolTable::insert`] at a given position.
    pub fn insert_at(&mut self, position: Builder, func: Func) -> Func {
        let wanted = func.symbol();
        while self.symbol(func.symbol()).is_some_and(|other| other != func.op()) {
            func.set_attr("sym_name", format!("{wanted}_{}", self.next_suffix));
            self.next_suffix += 1;
        }
        self.symbols.insert(func.symbol(), position.insert(func.op()));
        func
    }
}
