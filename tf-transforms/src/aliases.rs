//! Which resource handles of a function may refer to the same resource.
//!
//! Each handle gets the set of resources that it may refer to, or is unknown and may refer to any. As in TensorFlow,
//! a function's arguments are distinct resources unless `tf._resource_arg_unique_id` says that two are the same.

use tf_dialect::prelude::*;

use crate::calls::{CallGraph, callee_attr, passed_operands, references_run_by};

/// One resource, within one function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct HandleId(u32);

/// The sorted resources that a handle may refer to; `None` for any.
type Targets = Option<Few<HandleId>>;

/// For each function that is referred to, which of its arguments each resource result is.
pub struct Passthroughs<'s> {
    /// By the function's `@name`, so that a task that is lent one function can ask about the others.
    args_of_results: Map<Attr<'s>, Vec<Option<usize>>>,
}

impl<'s> Passthroughs<'s> {
    /// Like [`Passthroughs::new`], for a caller that has no call graph.
    pub fn of(module: Module) -> Passthroughs {
        Passthroughs::new(&CallGraph::of(module))
    }

    pub(crate) fn new(graph: &CallGraph<'s>) -> Passthroughs<'s> {
        let mut found = Passthroughs { args_of_results: Map::default() };
        for func in graph.callees_first().into_iter().filter(|&func| !graph.users(func).is_empty()) {
            if func.region(0).blocks().len() == 1 {
                let arg_of = |result: Value| {
                    if !result.ty().is_resource() {
                        return None;
                    }
                    let origin = found.origin(result);
                    (origin.arg_of() == Some(func.body())).then(|| origin.index())
                };
                let args = func.terminator().operands().map(arg_of).collect();
                found.args_of_results.insert(func.reference(), args);
            }
        }
        found
    }

    /// Which argument of the function `@name` its result `index` is, if that is a resource.
    fn arg_of_result(&self, func: Attr, index: usize) -> Option<usize> {
        *self.args_of_results.get(&func)?.get(index)?
    }

    /// The earliest value that a resource handle is a plain copy of.
    pub fn origin(&self, mut value: Value<'s>) -> Value<'s> {
        while let Some(source) = self.source(value) {
            value = source;
        }
        value
    }

    fn source(&self, value: Value<'s>) -> Option<Value<'s>> {
        let (op, index) = (value.def()?, value.index());
        match op.kind() {
            Kind::Identity | Kind::IdentityN => op.get_operand(index),
            Kind::Graph | Kind::Island | Kind::Launch | Kind::Cluster => op.body().terminator().get_operand(index),
            _ => op.get_operand(self.arg_of_result(op.attr(callee_attr(op)?)?, index)?),
        }
    }
}

/// The resources that each handle of one function may refer to.
#[derive(Default)]
pub struct Aliases<'s> {
    targets: IndexMap<Value<'s>, Targets>,
    /// For each resource, whether each run of its op makes it anew.
    fresh: Vec<bool>,
    named: Map<[Option<Attr<'s>>; 3], HandleId>,
    by_class: Map<tf_dialect::table::ResourceClass, HandleId>,
    handles: std::sync::OnceLock<Map<Option<HandleId>, Vec<Value<'s>>>>,
}

impl<'s> Aliases<'s> {
    /// Reads no function but `func`.
    pub fn new(passthroughs: &Passthroughs<'s>, func: Func<'s>) -> Aliases<'s> {
        let mut aliases = Aliases::default();
        let mut stated: Map<Attr, HandleId> = Map::default();
        for (arg, attrs) in func.args().zip(func.arg_attrs()).filter(|(arg, _)| arg.ty().is_resource()) {
            let id = match attrs.get(names::RESOURCE_ID) {
                Some(number) => *stated.entry(number).or_insert_with(|| aliases.new_id(false)),
                None => aliases.new_id(false),
            };
            aliases.set_one(arg, id);
        }
        for block in func.blocks() {
            aliases.visit_block(passthroughs, block);
        }
        aliases
    }

    /// The resources that a handle may refer to, sorted; `None` if it may refer to any.
    pub fn ids(&self, handle: Value<'s>) -> Option<&[HandleId]> {
        self.targets.get(&handle)?.as_deref()
    }

    /// Whether the handle may refer to any resource at all.
    pub fn is_unknown(&self, handle: Value<'s>) -> bool {
        self.ids(handle).is_none()
    }

    /// Whether the resource is made anew each time its op runs, so that loop iterations do not share it.
    pub fn is_fresh(&self, id: HandleId) -> bool {
        self.fresh[id.0 as usize]
    }

    /// The handles that may refer to a resource that `handle` may refer to, the unknown ones last.
    pub fn aliases_of(&self, handle: Value<'s>) -> IndexSet<Value<'s>> {
        let Some(ids) = self.ids(handle) else { return self.targets.keys().copied().collect() };
        let handles = self.handles.get_or_init(|| {
            let mut handles: Map<_, Vec<Value>> = Map::default();
            for (&value, targets) in &self.targets {
                match targets {
                    Some(ids) => {
                        for &id in ids {
                            handles.entry(Some(id)).or_default().push(value);
                        }
                    }
                    None => handles.entry(None).or_default().push(value),
                }
            }
            handles
        });
        let keys = ids.iter().map(|&id| Some(id)).chain([None]);
        keys.filter_map(|key| handles.get(&key)).flatten().copied().collect()
    }

    fn visit_block(&mut self, passthroughs: &Passthroughs<'s>, block: Block<'s>) {
        for op in block.ops() {
            if op.num_regions() > 0 {
                if op.kind() == Kind::WhileRegion {
                    self.visit_while_region(passthroughs, op);
                    continue;
                }
                for inner in op.blocks() {
                    for arg in inner.args().filter(|arg| arg.ty().is_resource()) {
                        let id = self.new_id(false);
                        self.set_one(arg, id);
                    }
                    self.visit_block(passthroughs, inner);
                }
            }
            if op.result_types().any(|ty| ty.is_resource()) {
                self.visit_results(passthroughs, op);
            }
        }
    }

    fn visit_results(&mut self, passthroughs: &Passthroughs<'s>, op: Op<'s>) {
        let funcs = references_run_by(op);
        if let (Kind::While, Some(funcs)) = (op.kind(), &funcs) {
            let carried = |index| op.results().nth(passthroughs.arg_of_result(funcs[1], index)?);
            return self.visit_loop(op, carried);
        }
        let passed: Vec<Value> = if funcs.is_some() { passed_operands(op).collect() } else { Vec::new() };
        for result in op.results().filter(|result| result.ty().is_resource()) {
            let index = result.index();
            let targets = match (op.kind(), &funcs) {
                (Kind::Identity | Kind::IdentityN, _) => self.union([op.get_operand(index)]),
                (Kind::TPUReplicatedInput, _) => self.union(op.operands().map(Some)),
                (Kind::Graph | Kind::Island | Kind::Launch | Kind::Cluster | Kind::IfRegion | Kind::CaseRegion, _) => {
                    self.union(op.blocks().map(|block| block.terminator().get_operand(index)))
                }
                (_, Some(funcs)) => {
                    self.union(funcs.iter().map(|&func| passed.get(passthroughs.arg_of_result(func, index)?).copied()))
                }
                _ => self.allocated_by(op, index).map(|id| Few::from_slice(&[id])),
            };
            self.targets.insert(result, targets);
        }
    }

    /// Gives the regions' arguments what the loop's results may be, since each is one of those at some iteration.
    fn visit_while_region(&mut self, passthroughs: &Passthroughs<'s>, op: Op<'s>) {
        let body = op.region(1).entry();
        let yielded = body.terminator();
        self.visit_loop(op, |index| {
            let origin = passthroughs.origin(yielded.get_operand(index)?);
            Some(if origin.arg_of() == Some(body) { op.result(origin.index()) } else { origin })
        });
        for block in op.blocks() {
            for (arg, result) in block.args().zip(op.results()).filter(|(arg, _)| arg.ty().is_resource()) {
                self.targets.insert(arg, self.union([Some(result)]));
            }
            self.visit_block(passthroughs, block);
        }
    }

    /// `carried` gives the value that a result takes on in an iteration: another result, or an outer value.
    fn visit_loop(&mut self, op: Op<'s>, carried: impl Fn(usize) -> Option<Value<'s>>) {
        let handles = op.results().zip(op.operands()).filter(|(result, _)| result.ty().is_resource());
        let mut moved = Vec::new();
        for (result, initial) in handles {
            self.targets.insert(result, self.union([Some(initial)]));
            let next = carried(result.index());
            if next != Some(result) {
                moved.push((result, next));
            }
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &(result, next) in &moved {
                let targets = self.union([Some(result), next]);
                changed |= self.targets.insert(result, targets.clone()) != Some(targets);
            }
        }
    }

    fn allocated_by(&mut self, op: Op<'s>, index: usize) -> Option<HandleId> {
        let kind = op.kind();
        if kind.has(Traits::UNIQUE_ALLOCATION) {
            return Some(self.new_id(true));
        }
        let next = HandleId(self.fresh.len() as u32);
        let id = if kind.has(Traits::NAMED_ALLOCATION) {
            if op.str_attr("shared_name") == Some(names::ANONYMOUS) || kind == Kind::_TfrtGetResource {
                return Some(self.new_id(false));
            }
            let name =
                ["container", "shared_name", "device"].map(|key| op.attr(key).filter(|a| a.as_str() != Some("")));
            *self.named.entry(name).or_insert(next)
        } else {
            if kind.def().outputs.get(index)?.access != tf_dialect::table::Access::ALLOCATE {
                return None;
            }
            // Handles whose origin tells nothing more may alias all others of their class.
            *self.by_class.entry(kind.resource_class()).or_insert(next)
        };
        Some(if id == next { self.new_id(false) } else { id })
    }

    fn union(&self, handles: impl IntoIterator<Item = Option<Value<'s>>>) -> Targets {
        let mut all = Few::new();
        for handle in handles {
            all.extend_from_slice(self.ids(handle?)?);
        }
        all.sort_unstable();
        all.dedup();
        Some(all)
    }

    fn new_id(&mut self, fresh: bool) -> HandleId {
        self.fresh.push(fresh);
        HandleId(self.fresh.len() as u32 - 1)
    }

    fn set_one(&mut self, handle: Value<'s>, id: HandleId) {
        self.targets.insert(handle, Some(Few::from_slice(&[id])));
    }
}
