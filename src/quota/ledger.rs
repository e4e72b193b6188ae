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

/// Cohorts that nest deeper than this form a loop.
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
        self.lending_limit.map_or(Quantity::ZERO, |limit| at_least_zero(self.quota - limit))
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
    /// The part that is held by work that runs until it is stopped.
    pub lasting: Quantity,
    pub lowest_priority: Option<i64>,
}

#[derive(Default)]
pub struct Ledger<'a> {
    accounts: HashMap<Member<'a>, HashMap<FlavorResource<'a>, Account>>,
    parents: HashMap<Member<'a>, Member<'a>>,
    holdings: HashMap<(&'a str, FlavorResource<'a>), Holding<'a>>,
    /// By topmost cohort: the ClusterQueues that use a pool, largest first.
    users: HashMap<(Member<'a>, FlavorResource<'a>), Vec<(&'a str, Quantity)>>,
    occupants: HashMap<&'a str, Vec<Id<'a>>>,
}

impl<'a> Ledger<'a> {
    /// `holder_of` names what a Workload belongs to, and says whether that runs until it is stopped.
    pub fn new(
        queues: impl Iterator<Item = &'a ClusterQueue>,
        cohorts: impl Iterator<Item = &'a Cohort>,
        workloads: impl Iterator<Item = &'a Workload>,
        holder_of: impl Fn(&'a Workload) -> (Id<'a>, bool),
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
        holder_of: impl Fn(&'a Workload) -> (Id<'a>, bool),
    ) {
        let (mut places, mut listed) = (HashMap::new(), HashSet::new());
        for workload in workloads.filter(|held| held.stage() != Stage::Finished) {
            let Some(admission) = &workload.status.admission else { continue };
            let ((id, lasting), priority) = (holder_of(workload), workload.spec.priority);
            if listed.insert((&admission.cluster_queue, id)) {
                self.occupants.entry(&admission.cluster_queue).or_default().push(id);
            }
            for assignment in &admission.pod_set_assignments {
                for (resource, &amount) in &assignment.resource_usage {
                    let Some(flavor) = assignment.flavors.get(resource) else { continue };
                    let key =
                        (admission.cluster_queue.as_str(), FlavorResource { flavor, resource });
                    let holding = self.holdings.entry(key).or_default();
                    let place = *places.entry((key, id)).or_insert_with(|| {
                        holding.holders.push(Holder { id, amount: Quantity::ZERO, priority });
                        holding.holders.len() - 1
                    });
                    holding.holders[place].amount += amount;
                    holding.total += amount;
                    holding.lasting += if lasting { amount } else { Quantity::ZERO };
                    holding.lowest_priority =
                        Some(holding.lowest_priority.map_or(priority, |low| low.min(priority)));
                }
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
            let loops = self.upwards(parent).any(|above| above == member);
            if !cohort.spec.parent_name.is_empty() && !loops {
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
                shared.used += at_least_zero(account.used - account.kept());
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

    /// What `queue` can draw, from the topmost cohort down. With `idle`, as if nothing ran.
    fn reach(&self, queue: &'a str, pool: FlavorResource<'a>, idle: bool) -> Quantity {
        let members: Vec<_> = self.upwards(Member::Queue(queue)).collect();
        let downwards = members.into_iter().rev().map(|member| self.account(member, pool));
        let reach = downwards.fold(None, |from_above: Option<Quantity>, account| {
            let used = if idle { Quantity::ZERO } else { account.used };
            let own = account.quota - used;
            let Some(from_above) = from_above else { return Some(own) };
            let reach = at_least_zero(account.kept() - used) + from_above;
            Some(account.borrowing_limit.map_or(reach, |limit| reach.min(own + limit)))
        });
        at_least_zero(reach.unwrap_or_default())
    }

    pub fn ceiling(&self, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        self.reach(queue, pool, true)
    }

    pub fn free(&self, queue: &'a str, pool: FlavorResource<'a>) -> Quantity {
        self.reach(queue, pool, false)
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

fn at_least_zero(amount: Quantity) -> Quantity {
    amount.max(Quantity::ZERO)
}
