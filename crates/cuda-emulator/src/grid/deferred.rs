//! A thread's asynchronous work, in the groups of `commit_group` and `wait_group`.

use std::collections::VecDeque;

use super::interface::Work;

#[derive(Default)]
pub struct Groups {
    committed: u64,
    /// Oldest first, each with the number of its group.
    work: VecDeque<(u64, Work)>,
}

impl Groups {
    pub fn push(&mut self, work: Work) {
        self.work.push_back((self.committed, work));
    }

    pub fn commit(&mut self) {
        self.committed += 1;
    }

    /// The oldest work that is neither uncommitted nor in the newest `pending` groups.
    pub fn pop_due(&mut self, pending: u32) -> Option<Work> {
        let is_due = |(group, _): &mut (u64, Work)| *group + u64::from(pending) < self.committed;
        self.work.pop_front_if(is_due).map(|(_, work)| work)
    }
}
