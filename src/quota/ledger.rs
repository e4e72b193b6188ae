//! How much quota each ClusterQueue could ever get, how much it can get now, and who holds the
//! rest. All of it is worked out once, however many workloads ask.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use crate::{
    k8s::{meta::Id, quantity::Quantity},
    kueue::{
        queues::{ClusterQueue, Cohort},
        resource_groups::ResourceGroup,
        workload::{Stage, Workload},
    },
};

/// No walk up the cohorts takes more steps than this.
const DEEPEST: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlavorResource<'a> {
    pub flavor: &'a str,
    pub resource: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Member<'a> {
    Queue(&'a str),
    Cohort(&'a str),
}

impl<'a> Member<'a> {
    fn name(self) -> &'a str {
        let (Self::Queue(name) | Self::Cohort(name)) = self;
        name
    }
}

#[derive(Clone, Copy, Default)]
struct Account {
    /// Its own quota and what its members lend it.
    quota: Quantity,
    used: Quantity,
    borrowing_limit: Option<Quantity>,
    lending_limit: Option<Quantity>,
}

impl Account {
    /// The part that it never lends.
    fn kept(self) -> Quantity {
        self.lending_limit.map_or(Quantity::ZERO, |limit| self.quota.above(limit))
    }
}

pub struct Holder<'a> {
    pub id: Id<'a>,
    pub amount: Quantity,
    pub priority: i64,
}

#[derive(Default)]
pub struct Holding<'a> {
    /// Largest first.
    pub holders: Vec<Holder<'a>>,
    pub total: Quantity,
    pub lowest_priority: Option<i64>,
}

/// What is in use, where that differs from the present. The default is the present.
#[derive(Clone, Default)]
pub struct Usage<'a> {
    starts_idle: bool,
    used: HashMap<(Member<'a>, FlavorResource<'a>), Quantity>,
}

impl Usage<'_> {
    /// As if nothing ran.
    pub fn idle() -> Self {
        Self { starts_idle: true, used: HashMap::new() }
    }
}

#[derive(Default)]
pub struct Ledger<'a> {
    accounts: HashMap<Member<'a>, HashMap<FlavorResource<'a>, Account>>,
    parents: HashMap<Member<'a>, Member<'a>>,
    holdings: HashMap<(&'a str, FlavorResource<'a>), Holding<'a>>,
    /// By topmost cohort: the ClusterQueues that use a pool, largest first.
    users: HashMap<(Member<'a>, FlavorResource<'a>), Vec<(&'a str, Quantity)>>,
    occupants: HashMap<&'a str, Vec<Id<'a>>>,
    /// By ClusterQueue: the Workloads that have quota in it.
    reserving: HashMap<&'a str, Vec<&'a Workload>>,
    /// By the cohort whose link to its parent would close a loop: the cohorts of that loop.
    loops: HashMap<Member<'a>, Vec<&'a str>>,
}

impl<'a> Ledger<'a> {
    /// `holder_of` names what a Workload belongs to.
    pub fn new(
        queues: impl Iterator<Item = &'a ClusterQueue>,
        cohorts: impl Iterator<Item = &'a Cohort>,
        workloads: impl Iterator<Item = &'a Workload>,
        holder_of: impl Fn(&'a Workload) -> Id<'a>,
    ) -> Self {
        let mut ledger = Self::default();
        ledger.count_holders(workloads, holder_of);
        ledger.open_accounts(queues, cohorts);
        ledger.pool_cohorts();
        ledger
    }

    fn count_holders(
        &mut self,
        workloads: impl Iterator<Item = &'a Workload>,
        holder_of: impl Fn(&'a Workload) -> Id<'a>,
    ) {
        let (mut places, mut listed) = (HashMap::new(), HashSet::new());
        for workload in workloads.filter(|held| held.stage() != Stage::Finished) {
            let Some(admission) = &workload.status.admission else { continue };
            let (id, priority) = (holder_of(workload), workload.spec.priority);
            self.reserving.entry(&admission.cluster_queue).or_default().push(workload);
            if listed.insert((&admission.cluster_queue, id)) {
                self.occupants.entry(&admission.cluster_queue).or_default().push(id);
            }
            for (pool, amount) in charges(workload) {
                let key = (admission.cluster_queue.as_str(), pool);
                let holding = self.holdings.entry(key).or_default();
                let place = *places.entry((key, id)).or_insert_with(|| {
                    holding.holders.push(Holder { id, amount: Quantity::ZERO, priority });
                    holding.holders.len() - 1
                });
                holding.holders[place].amount += amount;
                holding.total += amount;
                holding.lowest_priority =
                    Some(holding.lowest_priority.map_or(priority, |low| low.min(priority)));
            }
        }
        for holding in self.holdings.values_mut() {
            holding.holders.sort_by_key(|holder| Reverse(holder.amount));
        }
    }

    fn open_accounts(
        &mut self,
        queues: impl Iterator<Item = &'a ClusterQueue>,
        cohorts: impl Iterator<Item = &'a Cohort>,
    ) {
        for queue in queues {
            let mut accounts = accounts_of(&queue.spec.resource_groups);
            // Other namespaces' Workloads may be hidden, and the queue's status may lag.
            for (&pool, account) in &mut accounts {
                let seen = self.holdings.get(&(queue.name(), pool));
                account.used = seen.map_or(Quantity::ZERO, |holding| holding.total);
            }
            for flavor in &queue.status.flavors_reservation {
                for usage in &flavor.resources {
                    let pool = FlavorResource { flavor: &flavor.name, resource: &usage.name };
                    let account = accounts.entry(pool).or_default();
                    account.used = account.used.max(usage.total);
                }
            }
            self.accounts.insert(Member::Queue(queue.name()), accounts);
            if let Some(cohort) = queue.cohort() {
                self.parents.insert(Member::Queue(queue.name()), Member::Cohort(cohort));
            }
        }
        for cohort in cohorts {
            let (member, parent) =
                (Member::Cohort(&cohort.metadata.name), Member::Cohort(&cohort.spec.parent_name));
            self.accounts.insert(member, accounts_of(&cohort.spec.resource_groups));
            if self.upwards(parent).any(|above| above == member) {
                self.loops.insert(member, self.upwards(parent).map(Member::name).collect());
            } else if !cohort.spec.parent_name.is_empty() {
                self.parents.insert(member, parent);
            }
        }
    }

    fn upwards(&self, member: Member<'a>) -> impl Iterator<Item = Member<'a>> {
        std::iter::successors(Some(member), |member| self.parents.get(member).copied())
            .take(DEEPEST)
    }

    fn top(&self, member: Member<'a>) -> Member<'a> {
        self.upwards(member).last().unwrap_or(member)
    }

    fn pool_cohorts(&mut self) {
        let mut links: Vec<_> = self.parents.iter().map(|(&low, &high)| (low, high)).collect();
        links.sort_by_cached_key(|&(member, _)| Reverse(self.upwards(member).count()));
        for (member, parent) in links {
            let top = self.top(member);
            for (pool, account) in self.accounts.get(&member).cloned().unwrap_or_default() {
                let shared = self.accounts.entry(parent).or_default().entry(pool).or_default();
                shared.quota += account.quota - account.kept();
                shared.used += account.used.above(account.kept());
                if let (Member::Queue(name), true) = (member, account.used.is_positive()) {
                    self.users.entry((top, pool)).or_default().push((name, account.used));
                }
            }
        }
        for users in self.users.values_mut() {
            users.sort_by_key(|&(name, used)| (Reverse(used), name));
        }
    }

    fn account(&self, member: Member<'a>, pool: FlavorResource<'a>) -> Account {
        let accounts = self.accounts.get(&member);
        accounts.and_then(|accounts| accounts.get(&pool)).copied().unwrap_or_default()
    }

    fn account_in(
        &self,
        usage: &Usage<'a>,
        member: Member<'a>,
        pool: FlavorResource<'a>,
    ) -> Account {
        let account = self.account(member, pool);
        let otherwise = if usage.starts_idle { Quantity::ZERO } else { account.used };
        Account { used: usage.used.get(&(member, pool)).copied().unwrap_or(otherwise), ..account }
    }

    /// Has `queue` use `amount` more, or less if that is negative.
    pub fn charge(
        &self,
        usage: &mut Usage<'a>,
        queue: &'a str,
        pool: FlavorResource<'a>,
        mut amount: Quantity,
    ) {
        for member in self.upwards(Member::Queue(queue)) {
            let account = self.account_in(usage, member, pool);
            let used = account.used + amount;
            usage.used.insert((member, pool), used);
            amount = used.above(account.kept()) - account.used.above(account.kept());
        }
    }

    /// Adds what a Workload has reserved `times` times: 1 admits it, and -1 ends it.
    pub fn charge_workload(&self, usage: &mut Usage<'a>, workload: &'a Workload, times: i64) {
        let Some(admission) = &workload.status.admission else { return };
        for (pool, amount) in charges(workload) {
            self.charge(usage, &admission.cluster_queue, pool, amount.times(times));
        }
    }

    /// What `queue` can draw, with what it may borrow. It is negative where more is in use than
    /// there is quota.
    pub fn balance(&self, usage: &Usage<'a>, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        let members: Vec<_> = self.upwards(Member::Queue(queue)).collect();
        let downwards = members.into_iter().rev().map(|it| self.account_in(usage, it, pool));
        let balance = downwards.fold(None, |from_above: Option<Quantity>, account| {
            let own = account.quota - account.used;
            let Some(from_above) = from_above else { return Some(own) };
            let reach = account.kept().above(account.used) + from_above;
            Some(account.borrowing_limit.map_or(reach, |limit| reach.min(own + limit)))
        });
        balance.unwrap_or_default()
    }

    /// The most that `queue` could draw if nothing ran.
    pub fn ceiling(&self, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        self.balance(&Usage::idle(), queue, pool)
    }

    /// What is left of the queue's nominal quota. It is negative while the queue borrows.
    pub fn unused(&self, usage: &Usage<'a>, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        let account = self.account_in(usage, Member::Queue(queue), pool);
        account.quota - account.used
    }

    /// Whether `needs` go beyond what is unused of the queue's own quota.
    pub(crate) fn would_borrow(
        &self,
        usage: &Usage<'a>,
        queue: &'a str,
        needs: &[(FlavorResource<'a>, Quantity)],
    ) -> bool {
        needs
            .iter()
            .any(|&(pool, need)| need.is_positive() && need > self.unused(usage, queue, pool))
    }

    /// The queue's `borrowingLimit`, if that is what sets its ceiling.
    pub fn binding_borrowing_limit(
        &self,
        queue: &'a str,
        pool: FlavorResource<'a>,
    ) -> Option<Quantity> {
        let account = self.account(Member::Queue(queue), pool);
        let parent = *self.parents.get(&Member::Queue(queue))?;
        let offered = account.kept() + self.account(self.top(parent), pool).quota;
        let limit = account.borrowing_limit?;
        (account.quota + limit == self.ceiling(queue, pool) && account.quota + limit < offered)
            .then_some(limit)
    }

    /// What a queue's `lendingLimit` keeps from its cohort.
    pub fn kept(&self, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        self.account(Member::Queue(queue), pool).kept()
    }

    /// Whether two ClusterQueues are one, or can borrow from each other.
    pub fn share_quota(&self, one: &'a str, other: &'a str) -> bool {
        self.top(Member::Queue(one)) == self.top(Member::Queue(other))
    }

    /// The topmost cohort above `queue`.
    pub fn root(&self, queue: &'a str) -> Option<&'a str> {
        let Member::Cohort(name) = self.top(Member::Queue(queue)) else { return None };
        Some(name)
    }

    /// The cohorts above `queue` that are each other's parents.
    pub fn cohort_loop(&self, queue: &'a str) -> Option<&[&'a str]> {
        self.loops.get(&self.top(Member::Queue(queue))).map(Vec::as_slice)
    }

    /// The Workloads that have quota in `queue`.
    pub fn reserving(&self, queue: &str) -> &[&'a Workload] {
        self.reserving.get(queue).map_or(&[], Vec::as_slice)
    }

    pub fn nominal(&self, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        self.account(Member::Queue(queue), pool).quota
    }

    pub fn used(&self, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        self.account(Member::Queue(queue), pool).used
    }

    pub fn holding(&self, queue: &'a str, pool: FlavorResource<'a>) -> Option<&Holding<'a>> {
        self.holdings.get(&(queue, pool))
    }

    /// The ClusterQueues of its cohort, itself too, that use the pool.
    pub fn cohort_users(&self, queue: &'a str, pool: FlavorResource<'a>) -> &[(&'a str, Quantity)] {
        self.users.get(&(self.top(Member::Queue(queue)), pool)).map_or(&[], Vec::as_slice)
    }

    /// Who holds any of its quota.
    pub fn occupants(&self, queue: &str) -> &[Id<'a>] {
        self.occupants.get(queue).map_or(&[], Vec::as_slice)
    }
}

fn accounts_of(groups: &[ResourceGroup]) -> HashMap<FlavorResource<'_>, Account> {
    let mut accounts = HashMap::new();
    for flavor in groups.iter().flat_map(|group| &group.flavors) {
        for quota in &flavor.resources {
            let account = Account {
                quota: quota.nominal_quota,
                used: Quantity::ZERO,
                borrowing_limit: quota.borrowing_limit,
                lending_limit: quota.lending_limit,
            };
            accounts
                .insert(FlavorResource { flavor: &flavor.name, resource: &quota.name }, account);
        }
    }
    accounts
}

/// What a Workload has reserved, for each pod set and resource.
pub fn charges(workload: &Workload) -> impl Iterator<Item = (FlavorResource<'_>, Quantity)> {
    workload.assignments().flat_map(|assignment| {
        assignment.resource_usage.iter().filter_map(|(resource, &amount)| {
            Some((FlavorResource { flavor: assignment.flavors.get(resource)?, resource }, amount))
        })
    })
}
