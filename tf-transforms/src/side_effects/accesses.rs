//! Which resources an op or a whole function touches, and how.

use tf_dialect::prelude::*;
use tf_dialect::table::{Access, State};

use super::ModuleEffects;
use crate::aliases::{Aliases, HandleId};
use crate::calls::references_run_by;
use crate::effects::{handle_accesses, has_known_effects, may_have_effects, state_accesses};

/// Something that orders the ops that touch it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Resource<'s> {
    /// Any resource at all.
    Unknown,
    /// What a handle refers to.
    Handle(HandleId),
    /// State without a handle. The attribute tells its instances apart, such as the channels of a send.
    State(State, Option<Attr<'s>>),
}

impl Resource<'_> {
    /// Whether only ops that name this resource touch it, and not those with unknown effects.
    pub fn is_private(self) -> bool {
        matches!(self, Resource::State(State::Send | State::Recv, _))
    }
}

#[derive(Default, Clone)]
pub(super) struct Accesses<'s>(Few<(Resource<'s>, Access)>);

/// What a call of a function does, apart from what it does through the handles that it is given.
pub(super) struct Summary<'s> {
    accesses: Accesses<'s>,
    is_pure: bool,
}

/// Whether ops of this kind do nothing themselves but run their regions.
pub(super) fn has_only_effects_of_regions(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Launch | Cluster | Island | Graph | IfRegion | CaseRegion | WhileRegion)
}

impl<'s> Accesses<'s> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn extend(&mut self, other: &Accesses<'s>) {
        self.0.extend_from_slice(&other.0);
    }

    fn add_unknown(&mut self) {
        self.0.push((Resource::Unknown, Access::READ | Access::WRITE));
    }

    /// Leaves one entry for each resource: the unknown one, then handles by id, then states as first met.
    pub(super) fn normalize(&mut self) {
        self.0.sort_by_key(|&(resource, _)| match resource {
            Resource::Unknown => (0, None),
            Resource::Handle(id) => (1, Some(id)),
            Resource::State(..) => (2, None),
        });
        // Equal handles are now neighbours; only states, which are few, need a table.
        let first_state = self.0.partition_point(|(resource, _)| !matches!(resource, Resource::State(..)));
        if self.0.len() - first_state > 1 {
            let mut merged = IndexMap::<Resource, Access>::default();
            for (resource, access) in self.0.drain(first_state..) {
                merged.entry(resource).and_modify(|all| *all = *all | access).or_insert(access);
            }
            self.0.extend(merged);
        }
        self.0.dedup_by(|(resource, access), (kept, kept_access)| {
            let is_same = resource == kept;
            if is_same {
                *kept_access = *kept_access | *access;
            }
            is_same
        });
    }

    /// The accesses that order the op, each with whether it only reads.
    ///
    /// An allocation does not, since its users depend on its result; nor does what an unknown access covers.
    pub(super) fn ordered(&self) -> Few<(Resource<'s>, bool)> {
        let mut unknown = None;
        let mut ordered = Few::new();
        for &(resource, access) in self.0.iter().filter(|&&(_, access)| access != Access::ALLOCATE) {
            let read_only = access == Access::READ;
            let covered = unknown.is_some_and(|unknown_only_reads: bool| read_only || !unknown_only_reads);
            if !covered || resource.is_private() {
                ordered.push((resource, read_only));
            }
            if unknown.is_none() && resource == Resource::Unknown {
                unknown = Some(read_only);
            }
        }
        ordered
    }
}

impl<'s> ModuleEffects<'s> {
    /// Adds what an op that may have effects does, not counting its regions.
    pub(super) fn add_accesses(&self, op: Op<'s>, aliases: &Aliases<'s>, accesses: &mut Accesses<'s>) {
        if self.calls_pure_function(op) {
            return;
        }
        self.add_accesses_without_handles(op, accesses);
        for (handle, access) in handle_accesses(op) {
            match aliases.ids(handle) {
                Some(ids) => accesses.0.extend(ids.iter().map(|&id| (Resource::Handle(id), access))),
                None => accesses.0.push((Resource::Unknown, access)),
            }
        }
        if accesses.is_empty() && !has_known_effects(op) {
            accesses.add_unknown();
        }
    }

    fn add_accesses_without_handles(&self, op: Op<'s>, accesses: &mut Accesses<'s>) {
        if has_known_effects(op) {
            let ordering =
                state_accesses(op).iter().filter_map(|&(state, access)| Some((instance(op, state)?, access)));
            return accesses.0.extend(ordering);
        }
        let Some(funcs) = references_run_by(op) else { return accesses.add_unknown() };
        for func in funcs {
            match self.summaries.get(&func) {
                Some(summary) => accesses.extend(&summary.accesses),
                None => accesses.add_unknown(),
            }
        }
    }

    fn calls_pure_function(&self, op: Op) -> bool {
        op.kind().has(Traits::CALL) && self.runs_only_pure_functions(op)
    }

    fn runs_only_pure_functions(&self, op: Op) -> bool {
        let is_pure = |func: &Attr| self.summaries.get(func).is_some_and(|summary| summary.is_pure);
        references_run_by(op).is_some_and(|funcs| funcs.iter().all(is_pure))
    }

    /// Needs the summaries of the functions that `func` runs; a missing one, as in a recursion, may do anything.
    pub(super) fn summarize(&self, func: Func<'s>) -> Summary<'s> {
        let mut summary = Summary { accesses: Accesses::default(), is_pure: true };
        let mut pending: Vec<Op> = func.blocks().flat_map(|block| block.ops().rev()).collect();
        while let Some(op) = pending.pop() {
            let kind = op.kind();
            if kind == Kind::Fetch || !may_have_effects(op) || self.calls_pure_function(op) {
                continue;
            }
            // An assertion does not count, so that adding one leaves the order of a program's calls alone.
            summary.is_pure &= kind == Kind::Assert || (kind == Kind::If && self.runs_only_pure_functions(op));
            if has_only_effects_of_regions(kind) {
                pending.extend(op.blocks().flat_map(|block| block.ops().rev()));
            } else if kind == Kind::VarHandleOp {
                // The caller may hold the same variable under a handle of its own.
                summary.accesses.add_unknown();
            } else {
                self.add_accesses_without_handles(op, &mut summary.accesses);
            }
        }
        summary.accesses.normalize();
        summary
    }
}

/// The instance of `state` that `op` touches; `None` if it need not be ordered against other users of the state.
fn instance(op: Op, state: State) -> Option<Resource> {
    let cx = op.cx();
    use Kind::*;
    let attrs = |names: &[&'static str]| {
        Some(Attr::array(cx, names.iter().map(|&name| op.attr(name).unwrap_or(Attr::of(cx, "")))))
    };
    let instance = match op.kind() {
        _ if state == State::MustExecute => return None,
        GlobalIterId => return None,
        // These are not ordered among themselves, so each has an instance of its own.
        RandomUniform => Some(Attr::of(cx, op.id() as i64)),
        // Ordering tokens, the trailing resource operands, take the place of the global order.
        CollectiveAllToAllV2 | CollectiveGatherV2 | CollectiveReduceScatterV2 | CollectiveReduceV2
            if op.operand_types().any(|ty| ty.is_resource()) =>
        {
            return None;
        }
        _Send | _Recv | _HostSend | _HostRecv => {
            attrs(&["send_device", "send_device_incarnation", "recv_device", "tensor_name"])
        }
        _XlaRecvAtHost | _XlaRecvAtHostV2 | _XlaSendFromHost | _XlaSendFromHostV2 => op.attr("key"),
        NcclAllReduce | XlaLaunch => op.attr("device").filter(|device| device.as_str() != Some("")),
        kind if kind.enqueues_embeddings() => {
            let ordinal = op.int_attr("device_ordinal").unwrap_or(-1);
            Some(Attr::array(cx, [op.attr("device").unwrap_or(Attr::of(cx, "")), Attr::of(cx, ordinal)]))
        }
        _ => None,
    };
    Some(Resource::State(state, instance))
}
