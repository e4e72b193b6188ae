//! The trees of Cohorts and ClusterQueues, and how much each queue can draw from its tree.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;

use crate::{
    k8s::quantity::Quantity,
    kueue::{
        queues::{ClusterQueue, Cohort},
        resource_groups::{ResourceGroup, quotas},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlavorResource<'a> {
    pub flavor: &'a str,
    pub resource: &'a str,
}

pub type Quantities<'a> = BTreeMap<FlavorResource<'a>, Quantity>;

/// A ClusterQueue or a Cohort. The default stands for a queue that was not read, and has no quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(usize);

#[derive(Default)]
pub struct Member<'a> {
    pub name: &'a str,
    /// Nothing for a Cohort.
    pub queue: Option<&'a ClusterQueue>,
    pub parent: Option<MemberId>,
    pub children: Vec<MemberId>,
    pub weight: f64,
    /// The steps down to the farthest queue.
    height: usize,
    accounts: HashMap<FlavorResource<'a>, Account>,
}

/// One member's quota for one resource of one flavor.
#[derive(Clone, Copy, Default)]
pub struct Account {
    /// Its own, and what its children lend it.
    pub quota: Quantity,
    /// Of a Cohort: what its children use beyond what they keep.
    pub used: Quantity,
    pub borrowing_limit: Option<Quantity>,
    lending_limit: Option<Quantity>,
}

impl Account {
    /// The part that it never lends.
    pub fn kept(self) -> Quantity {
        self.lending_limit.map_or(Quantity::ZERO, |limit| self.quota.above(limit))
    }

    pub fn unused_of_kept(self) -> Quantity {
        self.kept().above(self.used)
    }

    pub fn borrowed(self) -> Quantity {
        self.used.above(self.quota)
    }

    pub fn would_borrow(self, amount: Quantity) -> bool {
        self.used + amount > self.quota
    }
}

/// What is in use, as changes to the present or to an idle cluster. The default is the present.
#[derive(Clone, Default)]
pub struct Usage<'a> {
    starts_idle: bool,
    used: HashMap<(MemberId, FlavorResource<'a>), Quantity>,
}

impl Usage<'_> {
    pub fn idle() -> Self {
        Self { starts_idle: true, used: HashMap::default() }
    }
}

pub struct QuotaTree<'a> {
    members: Vec<Member<'a>>,
    queues: HashMap<&'a str, MemberId>,
    cohorts: HashMap<&'a str, MemberId>,
    /// By the Cohort whose link to its parent would close a loop: the Cohorts of that loop.
    loops: HashMap<MemberId, Vec<&'a str>>,
}

impl<'a> QuotaTree<'a> {
    pub fn new(
        queues: impl Iterator<Item = &'a ClusterQueue>,
        cohorts: impl Iterator<Item = &'a Cohort>,
        usage_of: impl Fn(&'a ClusterQueue) -> Quantities<'a>,
    ) -> Self {
        let (members, (by_queue, by_cohort, loops)) = (vec![Member::default()], Default::default());
        let mut tree = Self { members, queues: by_queue, cohorts: by_cohort, loops };
        for queue in queues {
            let mut accounts = accounts_of(queue.quota());
            for (pair, used) in usage_of(queue) {
                accounts.entry(pair).or_default().used = used;
            }
            let (name, weight) = (queue.name(), queue.spec.fair_sharing.weight());
            let id = tree.add(Member {
                name,
                queue: Some(queue),
                weight,
                accounts,
                ..Member::default()
            });
            tree.queues.insert(name, id);
            tree.link(id, queue.cohort().unwrap_or_default());
        }
        for cohort in cohorts {
            let id = tree.cohort(&cohort.metadata.name);
            tree.members[id.0].accounts = accounts_of(cohort.quota());
            tree.members[id.0].weight = cohort.spec.fair_sharing.weight();
            tree.link(id, &cohort.spec.parent_name);
        }
        tree.add_up();
        tree
    }

    fn add(&mut self, member: Member<'a>) -> MemberId {
        self.members.push(member);
        MemberId(self.members.len() - 1)
    }

    /// A Cohort needs no object.
    fn cohort(&mut self, name: &'a str) -> MemberId {
        let known = self.cohorts.get(name).copied();
        let id =
            known.unwrap_or_else(|| self.add(Member { name, weight: 1.0, ..Member::default() }));
        self.cohorts.insert(name, id);
        id
    }

    fn link(&mut self, child: MemberId, parent: &'a str) {
        if parent.is_empty() {
            return;
        }
        let parent = self.cohort(parent);
        if self.root(parent) == child {
            let names = self.path_to_root(parent).map(|id| self[id].name).collect();
            self.loops.insert(child, names);
        } else {
            self.members[child.0].parent = Some(parent);
            self.members[parent.0].children.push(child);
        }
    }

    /// Gives each Cohort what its children lend and borrow, the deepest first.
    fn add_up(&mut self) {
        let mut ids: Vec<_> = (0..self.members.len()).map(MemberId).collect();
        ids.sort_by_cached_key(|&id| Reverse(self.path_to_root(id).count()));
        for id in ids {
            let Member { parent: Some(parent), height, .. } = self[id] else { continue };
            let accounts = self[id].accounts.clone();
            let parent = &mut self.members[parent.0];
            parent.height = parent.height.max(height + 1);
            for (pair, account) in accounts {
                let shared = parent.accounts.entry(pair).or_default();
                shared.quota += account.quota - account.kept();
                shared.used += account.used.above(account.kept());
            }
        }
    }

    pub fn member(&self, queue: &str) -> MemberId {
        self.queues.get(queue).copied().unwrap_or_default()
    }

    /// The member itself, then its parent, and so on.
    pub fn path_to_root(&self, id: MemberId) -> impl Iterator<Item = MemberId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    pub fn root(&self, id: MemberId) -> MemberId {
        self.path_to_root(id).last().unwrap_or(id)
    }

    pub fn queues_under(&self, id: MemberId) -> Vec<&'a ClusterQueue> {
        let (mut queues, mut open) = (Vec::new(), vec![id]);
        while let Some(id) = open.pop() {
            queues.extend(self[id].queue);
            open.extend(self[id].children.iter().rev());
        }
        queues
    }

    /// The Cohorts above a queue that are each other's parents.
    pub fn cohort_loop(&self, id: MemberId) -> Option<&[&'a str]> {
        self.loops.get(&self.root(id)).map(Vec::as_slice)
    }

    /// Each flavor and resource that the member has quota for, or uses.
    pub fn pairs(&self, id: MemberId) -> impl Iterator<Item = FlavorResource<'a>> {
        self[id].accounts.keys().copied()
    }

    pub fn present(&self, id: MemberId, pair: FlavorResource<'a>) -> Account {
        self[id].accounts.get(&pair).copied().unwrap_or_default()
    }

    pub fn account(&self, usage: &Usage<'a>, id: MemberId, pair: FlavorResource<'a>) -> Account {
        let account = self.present(id, pair);
        let otherwise = if usage.starts_idle { Quantity::ZERO } else { account.used };
        Account { used: usage.used.get(&(id, pair)).copied().unwrap_or(otherwise), ..account }
    }

    /// Has a queue use `amounts` more, `times` times: 1 admits them, and -1 frees them.
    pub fn charge<'q>(
        &self,
        usage: &mut Usage<'a>,
        queue: MemberId,
        amounts: impl IntoIterator<Item = (&'q FlavorResource<'a>, &'q Quantity)>,
        times: i64,
    ) where
        'a: 'q,
    {
        for (&pair, amount) in amounts {
            let mut change = amount.times(times);
            for id in self.path_to_root(queue) {
                let account = self.account(usage, id, pair);
                let used = account.used + change;
                usage.used.insert((id, pair), used);
                change = used.above(account.kept()) - account.used.above(account.kept());
            }
        }
    }

    /// What a member can draw, with what it may borrow. It is negative where more is in use than
    /// there is quota.
    pub fn available(&self, usage: &Usage<'a>, id: MemberId, pair: FlavorResource<'a>) -> Quantity {
        let path: Vec<_> = self.path_to_root(id).collect();
        let downwards = path.into_iter().rev().map(|id| self.account(usage, id, pair));
        let available = downwards.fold(None, |from_parent: Option<Quantity>, account| {
            let own = account.quota - account.used;
            let Some(from_parent) = from_parent else { return Some(own) };
            let reach = account.unused_of_kept() + from_parent;
            Some(account.borrowing_limit.map_or(reach, |limit| reach.min(own + limit)))
        });
        available.unwrap_or_default()
    }

    /// The most that a member could draw if nothing ran.
    pub fn maximum(&self, id: MemberId, pair: FlavorResource<'a>) -> Quantity {
        self.available(&Usage::idle(), id, pair)
    }

    /// The height of the lowest subtree that has `amount` unused for a queue, which is 0 if the
    /// queue need not borrow. Also whether that subtree has a parent, and so may have lent it.
    pub fn borrowing_height(
        &self,
        usage: &Usage<'a>,
        queue: MemberId,
        pair: FlavorResource<'a>,
        mut amount: Quantity,
    ) -> (usize, bool) {
        for id in self.path_to_root(queue) {
            let account = self.account(usage, id, pair);
            if !account.would_borrow(amount) {
                return (self[id].height, self[id].parent.is_some());
            }
            amount = amount - account.unused_of_kept();
        }
        (self[self.root(queue)].height, false)
    }

    /// The queue, or the Cohort above it, whose `borrowingLimit` sets the queue's maximum.
    pub fn limited_by(&self, queue: MemberId, pair: FlavorResource<'a>) -> Option<MemberId> {
        self.path_to_root(queue).find(|&id| {
            let account = self.present(id, pair);
            let limit = account.borrowing_limit.zip(self[id].parent);
            limit.is_some_and(|(limit, parent)| {
                account.quota + limit < account.kept() + self.maximum(parent, pair)
            })
        })
    }

    /// The quota and the use of a Cohort's children, with the parts that they do not lend.
    pub fn of_children(&self, id: MemberId, pair: FlavorResource<'a>) -> (Quantity, Quantity) {
        let accounts = || self[id].children.iter().map(|&child| self.present(child, pair));
        (
            accounts().map(|account| account.quota).sum(),
            accounts().map(|account| account.used).sum(),
        )
    }

    /// Under fair sharing, the part of idle quota that a queue's weight gives it against those
    /// that `want_more`. Each level of the tree divides among its own members.
    pub fn fair_share(&self, queue: MemberId, want_more: impl Fn(&ClusterQueue) -> bool) -> f64 {
        let parts = self.path_to_root(queue).filter_map(|id| {
            let siblings = self[self[id].parent?].children.iter().filter(|&&other| other != id);
            let busy =
                siblings.filter(|&&other| self.queues_under(other).into_iter().any(&want_more));
            let others: f64 = busy.map(|&other| self[other].weight).sum();
            Some(if others > 0.0 { self[id].weight / (self[id].weight + others) } else { 1.0 })
        });
        parts.product()
    }

    /// All the nominal quota in a member's tree, lent or not.
    pub fn total(&self, id: MemberId, pair: FlavorResource<'a>) -> Quantity {
        let (root, mut kept) = (self.root(id), Quantity::ZERO);
        let mut open = self[root].children.clone();
        while let Some(id) = open.pop() {
            kept += self.present(id, pair).kept();
            open.extend(&self[id].children);
        }
        self.present(root, pair).quota + kept
    }
}

impl<'a> std::ops::Index<MemberId> for QuotaTree<'a> {
    type Output = Member<'a>;

    fn index(&self, id: MemberId) -> &Member<'a> {
        &self.members[id.0]
    }
}

fn accounts_of(groups: &[ResourceGroup]) -> HashMap<FlavorResource<'_>, Account> {
    let accounts = quotas(groups).map(|(flavor, quota)| {
        let account = Account {
            quota: quota.nominal_quota,
            used: Quantity::ZERO,
            borrowing_limit: quota.borrowing_limit,
            lending_limit: quota.lending_limit,
        };
        (FlavorResource { flavor, resource: &quota.name }, account)
    });
    accounts.collect()
}
