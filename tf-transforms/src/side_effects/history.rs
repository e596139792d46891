//! The latest accesses to each resource in one block, from which the next op's predecessors follow.

use ir::{Few, Map};

use super::{ParallelIds, Resource};

/// An op, by its position among those with effects.
type Node = u32;

/// For each resource, the ops that anything later must follow.
type Frontier = Map<Resource, Few<Node>>;

#[derive(Default)]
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

/// A group of parallel branches that is being visited.
struct Fork {
    /// What each branch starts from.
    before: Frontier,
    /// What the branches so far have ended with.
    after: Frontier,
}

#[derive(Default)]
pub(super) struct History {
    /// Cleared by each unknown write, which then stands for all earlier accesses.
    shared: Map<Resource, Latest>,
    private: Map<Resource, Latest>,
    forks: Vec<Fork>,
    branches: ParallelIds,
}

impl History {
    /// Notes an op's accesses, and returns its predecessors in order. With `follows_all`, an unknown access also
    /// follows those to private resources.
    pub(super) fn record(&mut self, node: Node, accesses: &[(Resource, bool)], follows_all: bool) -> Few<Node> {
        let mut predecessors = Few::new();
        for &(resource, read_only) in accesses {
            let unknown = self.shared.get(&Resource::Unknown).filter(|_| !resource.is_private());
            let mut covered = false;
            let mut follow = |latest: &Latest| {
                latest.add_predecessors(read_only, &mut predecessors);
                covered |= unknown.is_some_and(|unknown| latest.covers(unknown, read_only));
            };
            match resource {
                Resource::Unknown => {
                    self.shared.iter().filter(|entry| *entry.0 != resource).for_each(|entry| follow(entry.1));
                    if follows_all {
                        self.private.values().for_each(&mut follow);
                    }
                }
                _ if resource.is_private() => self.private.get(&resource).into_iter().for_each(follow),
                _ => self.shared.get(&resource).into_iter().for_each(follow),
            }
            if let Some(unknown) = unknown.filter(|_| !covered) {
                unknown.add_predecessors(read_only, &mut predecessors);
            }
            self.update(node, resource, read_only);
        }
        predecessors.sort_unstable();
        predecessors.dedup();
        predecessors.retain(|predecessor| *predecessor != node);
        predecessors
    }

    fn update(&mut self, node: Node, resource: Resource, read_only: bool) {
        match (resource, read_only) {
            (Resource::Unknown, true) => self.shared.values_mut().for_each(|l| l.write_follows_unknown_reads = false),
            // A new table, as emptying a large one takes time in proportion to its capacity.
            (Resource::Unknown, false) if self.shared.capacity() > 16 => self.shared = Map::default(),
            (Resource::Unknown, false) => self.shared.clear(),
            _ => {}
        }
        let latest = self.entry(resource);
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

    fn entry(&mut self, resource: Resource) -> &mut Latest {
        if resource.is_private() { &mut self.private } else { &mut self.shared }.entry(resource).or_default()
    }

    /// Moves from the branches of the previous op to those of the next.
    pub(super) fn enter_branches(&mut self, branches: &[(&'static str, &'static str)]) {
        if self.branches[..] == *branches {
            return;
        }
        let (mut shared_groups, mut switched) = (0, 0);
        for (group, branch) in branches {
            if let Some((_, previous)) = self.branches.iter().find(|entry| entry.0 == *group) {
                shared_groups += 1;
                switched += usize::from(previous != branch);
            }
        }
        // Where several groups switch branch at once, the outermost does, and those inside it start afresh.
        let restarted = switched.saturating_sub(1);
        (0..self.branches.len().saturating_sub(shared_groups) + restarted).for_each(|_| self.join());
        if switched > 0 && !self.forks.is_empty() {
            self.end_branch();
            self.restart_from(self.forks[self.forks.len() - 1].before.clone());
        }
        (0..restarted + branches.len() - shared_groups).for_each(|_| self.fork());
        self.branches = branches.into();
    }

    fn fork(&mut self) {
        let before = self.take_frontier();
        self.restart_from(before.clone());
        self.forks.push(Fork { before, after: Frontier::default() });
    }

    fn end_branch(&mut self) {
        let ended = self.take_frontier();
        if let Some(fork) = self.forks.last_mut() {
            for (resource, nodes) in ended {
                let all = fork.after.entry(resource).or_default();
                // A resource that a branch leaves alone ends with the same nodes in each.
                if !all.ends_with(&nodes) {
                    all.extend(nodes);
                }
            }
        }
    }

    fn join(&mut self) {
        if !self.forks.is_empty() {
            self.end_branch();
            let fork = self.forks.pop().expect("not empty");
            self.restart_from(fork.after);
        }
    }

    fn take_frontier(&mut self) -> Frontier {
        let all = std::mem::take(&mut self.shared).into_iter().chain(std::mem::take(&mut self.private));
        all.map(|(resource, latest)| (resource, latest.last().clone())).collect()
    }

    /// Across branches, reads count as writes.
    fn restart_from(&mut self, frontier: Frontier) {
        for (resource, mut nodes) in frontier {
            nodes.sort_unstable();
            nodes.dedup();
            self.entry(resource).writes = nodes;
        }
    }
}
