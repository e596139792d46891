//! The latest accesses to each resource in one block, from which the next op's predecessors follow.

use ir::{Few, Map};

use super::{ParallelIds, Resource};

/// An op, by its position among those with effects.
type Node = u32;

#[derive(Default, Clone)]
struct Latest {
    /// More than one after parallel branches.
    writes: Few<Node>,
    reads_since: Few<Node>,
    /// Whether an access to this resource already follows the latest unknown write.
    access_follows_unknown_write: bool,
    /// Whether a write to this resource does.
    write_follows_unknown_write: bool,
    /// Whether a write to this resource follows the latest unknown reads.
    write_follows_unknown_reads: bool,
}

impl Latest {
    fn add_predecessors(&self, read_only: bool, predecessors: &mut Few<Node>) {
        // The reads follow the writes, so a new write need only follow the reads.
        let reads_suffice = !read_only && !self.reads_since.is_empty();
        predecessors.extend_from_slice(if reads_suffice { &self.reads_since } else { &self.writes });
    }

    fn last(&self) -> &Few<Node> {
        if self.reads_since.is_empty() { &self.writes } else { &self.reads_since }
    }

    /// Whether following this resource's accesses implies following those of the unknown resource.
    fn covers(&self, unknown: &Latest, read_only: bool) -> bool {
        if read_only {
            return unknown.writes.is_empty() || self.write_follows_unknown_write;
        }
        (unknown.writes.is_empty() || self.access_follows_unknown_write)
            && (unknown.reads_since.is_empty() || self.write_follows_unknown_reads)
    }
}

/// A group of parallel branches that is being visited. It holds only the resources that they touch, so a branch
/// costs no more than its own accesses.
#[derive(Default)]
struct Fork<'s> {
    /// What each resource that the current branch has touched was before it.
    undo: Map<Resource<'s>, Option<Latest>>,
    /// The ops that the branches so far have ended with.
    after: Map<Resource<'s>, Few<Node>>,
}

#[derive(Default)]
pub(super) struct History<'s> {
    /// Cleared by each unknown write, which then stands for all earlier accesses.
    shared: Map<Resource<'s>, Latest>,
    private: Map<Resource<'s>, Latest>,
    forks: Vec<Fork<'s>>,
    branches: ParallelIds<'s>,
}

impl<'s> History<'s> {
    /// Notes an op's accesses, and returns its predecessors in order. With `follows_all`, an unknown access also
    /// follows those to private resources.
    pub(super) fn record(&mut self, node: Node, accesses: &[(Resource<'s>, bool)], follows_all: bool) -> Few<Node> {
        let mut predecessors = Few::new();
        for &(resource, read_only) in accesses {
            let unknown = if resource.is_private() { None } else { self.shared.get(&Resource::Unknown) };
            let mut covered = false;
            let mut follow = |latest: &Latest| {
                latest.add_predecessors(read_only, &mut predecessors);
                covered |= unknown.is_some_and(|unknown| latest.covers(unknown, read_only));
            };
            match resource {
                Resource::Unknown => {
                    for (_, latest) in self.shared.iter().filter(|&(&other, _)| other != resource) {
                        follow(latest);
                    }
                    if follows_all {
                        self.private.values().for_each(&mut follow);
                    }
                }
                _ => {
                    let accessed = if resource.is_private() { &self.private } else { &self.shared };
                    if let Some(latest) = accessed.get(&resource) {
                        follow(latest);
                    }
                }
            }
            if let Some(unknown) = unknown
                && !covered
            {
                unknown.add_predecessors(read_only, &mut predecessors);
            }
            self.update(node, resource, read_only);
        }
        predecessors.sort_unstable();
        predecessors.dedup();
        predecessors.retain(|predecessor| *predecessor != node);
        predecessors
    }

    fn update(&mut self, node: Node, resource: Resource<'s>, read_only: bool) {
        match (resource, read_only) {
            (Resource::Unknown, true) => {
                for l in self.shared.values_mut() {
                    l.write_follows_unknown_reads = false;
                }
            }
            (Resource::Unknown, false) => match self.forks.last_mut() {
                Some(fork) => {
                    for (resource, latest) in std::mem::take(&mut self.shared) {
                        fork.undo.entry(resource).or_insert(Some(latest));
                    }
                }
                // A new table, as emptying a large one takes time in proportion to its capacity.
                None if self.shared.capacity() > 16 => self.shared = Map::default(),
                None => self.shared.clear(),
            },
            _ => {}
        }
        let latest = self.table(resource).entry(resource).or_default();
        // A private resource's accesses do not follow unknown ones.
        let follows_unknown = !resource.is_private();
        latest.access_follows_unknown_write = follows_unknown;
        if read_only {
            latest.reads_since.push(node);
        } else {
            latest.writes = Few::from_slice(&[node]);
            latest.reads_since.clear();
            latest.write_follows_unknown_write = follows_unknown;
            latest.write_follows_unknown_reads = follows_unknown;
        }
    }

    /// The table of a resource that is about to change.
    fn table(&mut self, resource: Resource<'s>) -> &mut Map<Resource<'s>, Latest> {
        let table = if resource.is_private() { &mut self.private } else { &mut self.shared };
        if let Some(fork) = self.forks.last_mut() {
            fork.undo.entry(resource).or_insert_with(|| table.get(&resource).cloned());
        }
        table
    }

    /// Moves from the branches of the previous op to those of the next.
    pub(super) fn enter_branches(&mut self, branches: &[(&'s str, &'s str)]) {
        if self.branches[..] == *branches {
            return;
        }
        let (mut shared_groups, mut switched) = (0, 0);
        for (group, branch) in branches {
            if let Some((_, previous)) = self.branches.iter().find(|(known, _)| known == group) {
                shared_groups += 1;
                switched += usize::from(previous != branch);
            }
        }
        // Where several groups switch branch at once, the outermost does, and those inside it start afresh.
        let restarted = switched.saturating_sub(1);
        for _ in 0..self.branches.len().saturating_sub(shared_groups) + restarted {
            self.join();
        }
        if switched > 0 {
            self.end_branch();
        }
        for _ in 0..restarted + branches.len() - shared_groups {
            self.forks.push(Fork::default());
        }
        self.branches = branches.into();
    }

    /// Notes what the current branch ended with, and goes back to where it started.
    fn end_branch(&mut self) {
        let Some(Fork { undo, after }) = self.forks.last_mut() else { return };
        for (resource, before) in undo.drain() {
            let table = if resource.is_private() { &mut self.private } else { &mut self.shared };
            let ended = match before {
                Some(before) => table.insert(resource, before),
                None => table.remove(&resource),
            };
            after.entry(resource).or_default().extend_from_slice(ended.as_ref().map_or(&[], |latest| latest.last()));
        }
    }

    /// What follows the branches follows all that they ended with: across branches, reads count as writes.
    fn join(&mut self) {
        self.end_branch();
        let Some(Fork { after, .. }) = self.forks.pop() else { return };
        if after.contains_key(&Resource::Unknown) {
            for latest in self.shared.values_mut() {
                latest.access_follows_unknown_write = false;
                latest.write_follows_unknown_write = false;
                latest.write_follows_unknown_reads = false;
            }
        }
        for (resource, mut writes) in after {
            writes.sort_unstable();
            writes.dedup();
            match writes.is_empty() {
                true => self.table(resource).remove(&resource),
                false => self.table(resource).insert(resource, Latest { writes, ..Latest::default() }),
            };
        }
    }
}
