//! Whether pods fit on nodes: as the scheduler places them, or Kueue in a topology.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ptr,
};

use super::{
    demand::{device_requests, limit_defaults, mapping_of},
    fleet::{Fleet, PODS},
    snapshot::Snapshot,
};
use crate::{
    k8s::{
        meta::Amounts, pod::PodSpec, quantity::Quantity, selector::NodeConstraints,
        taint::Toleration,
    },
    kueue::workload::{PodSet, Workload},
};

/// Some like pods, and what they ask of nodes.
#[derive(Clone, Debug)]
pub struct Pods<'a> {
    pub count: i64,
    /// What each one requests.
    pub each: Amounts,
    pub constraints: NodeConstraints,
    /// Set if Kueue places them, all at once, before it admits them.
    pub topology: Option<InTopology<'a>>,
    /// What else decides where they go, and is not worked out here.
    pub unmodelled: Option<&'static str>,
    /// They get their work done even if only one runs at a time.
    pub take_turns: bool,
}

#[derive(Clone, Debug)]
pub struct InTopology<'a> {
    pub name: &'a str,
    /// Widest first. Empty if the Topology could not be read.
    pub levels: Vec<&'a str>,
    /// The level of which one domain must hold them all.
    pub required: Option<&'a str>,
    pub slices: Option<(&'a str, i64)>,
}

impl<'a> Pods<'a> {
    pub fn of_spec(
        snapshot: &'a Snapshot,
        fleet: &Fleet<'a>,
        namespace: &str,
        spec: &PodSpec,
        count: i64,
    ) -> Self {
        let runtime = snapshot.runtime_class_of(spec);
        let mut constraints = NodeConstraints::of(spec);
        if let Some(runtime) = runtime {
            constraints.node_selector.extend(runtime.scheduling.node_selector.clone());
            constraints.tolerations.extend(runtime.scheduling.tolerations.clone());
        }
        let mut each = Amounts::new();
        for (name, amount) in
            spec.requests_as_created(&limit_defaults(snapshot, namespace), runtime)
        {
            *each.entry(fleet.devices.name_of(&name).to_owned()).or_default() += amount;
        }
        let mut counted_claims = 0;
        for request in device_requests(snapshot, namespace, spec) {
            let Some(mapping) = mapping_of(snapshot, &request.device_class_name) else { continue };
            // What a device takes of a counter depends on the device. Its count is a lower bound.
            *each.entry(mapping.name.clone()).or_default() +=
                Quantity::units(request.count.unwrap_or(1));
            counted_claims +=
                usize::from(mapping.counter().is_none() && request.selectors.is_empty());
        }
        each.retain(|_, amount| amount.is_positive());
        let is_uncounted = |name: &String| {
            fleet.devices.uncounted.contains(name.as_str())
                || (name.contains('/') && snapshot.was_denied("DeviceClass") && !fleet.offers(name))
        };
        let has_uncounted = each.keys().any(is_uncounted);
        each.retain(|name, _| !is_uncounted(name));
        let unmodelled = if has_uncounted || counted_claims < spec.resource_claims.len() {
            Some("which devices its claims select")
        } else {
            spec.depends_on_other_pods().then_some("its pod affinity or spread constraints")
        };
        Self { count, each, constraints, topology: None, unmodelled, take_turns: false }
    }

    /// With what Kueue adds when it admits the pod set in these flavors.
    pub fn in_flavors(
        mut self,
        snapshot: &'a Snapshot,
        pod_set: &'a PodSet,
        flavors: &[&str],
    ) -> Self {
        for name in flavors {
            let Some(flavor) = snapshot.flavors.named(name).found() else {
                self.tolerate_any_taint();
                continue;
            };
            self.constraints.node_selector.extend(flavor.spec.node_labels.clone());
            self.constraints.tolerations.extend(flavor.spec.tolerations.clone());
            if let Some(name) = &flavor.spec.topology_name {
                let topology = snapshot.topologies.named(name).found();
                self.topology = Some(InTopology {
                    name,
                    levels: topology.into_iter().flat_map(|it| it.levels()).collect(),
                    required: pod_set.topology_request.required.as_deref(),
                    slices: pod_set.topology_request.slices(),
                });
            }
        }
        self
    }

    /// For pods whose flavor could not be read, and may add any toleration.
    pub fn tolerate_any_taint(&mut self) {
        let any = Toleration { operator: Some("Exists".to_owned()), ..Toleration::default() };
        self.constraints.tolerations.push(any);
        self.unmodelled = Some("a flavor that could not be read");
    }

    /// Spells out everything that where they fit depends on.
    pub fn key(&self) -> String {
        format!("{self:?}")
    }

    /// How many must fit at once for any of them to start.
    pub fn fewest(&self) -> i64 {
        if self.topology.is_some() { self.count } else { self.count.min(1) }
    }

    pub fn levels(&self) -> &[&'a str] {
        self.topology.as_ref().map_or(&[], |it| &it.levels)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// With nothing on any node but its DaemonSets, and every node in service.
    Empty,
    /// Once the pods that end by themselves have ended.
    Eventually,
    Now,
}

/// What is free on each host at one time.
#[derive(Clone)]
pub struct Room<'f, 'a> {
    pub fleet: &'f Fleet<'a>,
    when: When,
    pub changes: Changes,
}

/// By host: what has been placed, less what has been evicted.
pub type Changes = HashMap<usize, Amounts>;

/// A domain of a topology, by its label values from the widest level down.
pub type Domain<'a> = Vec<&'a str>;

impl<'f, 'a> Room<'f, 'a> {
    pub fn new(fleet: &'f Fleet<'a>, when: When) -> Self {
        Self { fleet, when, changes: HashMap::new() }
    }

    /// Whether nothing has been placed or evicted.
    pub fn is_as_read(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn free(&self, host: usize, resource: &str) -> Quantity {
        let stock = self.fleet.hosts[host].stock(resource);
        let taken = match self.when {
            When::Empty => stock.overhead,
            When::Eventually => stock.lasting,
            When::Now => stock.used,
        };
        let change = self.changes.get(&host).and_then(|it| it.get(resource));
        stock.total.above(taken + change.copied().unwrap_or_default())
    }

    /// The hosts that the pods may use at this time.
    pub fn hosts<'r>(
        &'r self,
        pods: &'r Pods<'a>,
    ) -> impl Iterator<Item = usize> + use<'r, 'f, 'a> {
        let eligible = self.fleet.eligible(&pods.constraints, pods.levels());
        (0..eligible.len()).map(move |index| eligible[index]).filter(move |&host| {
            let node = self.fleet.hosts[host].node;
            match self.when {
                When::Empty => true,
                When::Eventually => !node.is_unavailable(),
                When::Now => {
                    !node.is_unavailable()
                        && pods.constraints.untolerated(&node.spec.taints).is_none()
                }
            }
        })
    }

    /// How many pods that each request `each` fit on a host.
    pub fn slots(&self, host: usize, each: &Amounts) -> i64 {
        let by_resource = each.iter().map(|(name, &amount)| self.free(host, name).count_of(amount));
        let is_limited = self.fleet.hosts[host].stocks.contains_key(PODS);
        let by_count = is_limited.then(|| self.free(host, PODS).count_of(Quantity::units(1)));
        by_resource.chain(by_count).min().unwrap_or(i64::MAX).min(i32::MAX.into())
    }

    fn domain(&self, host: usize, pods: &Pods<'a>, level: Option<&'a str>) -> Domain<'a> {
        let Some(level) = level else { return Vec::new() };
        let wider = pods.levels().iter().copied().take_while(|it| *it != level);
        let node = self.fleet.hosts[host].node;
        wider.chain([level]).map(|key| node.label(key).unwrap_or_default()).collect()
    }

    /// How many of the pods each domain of their required level holds. With none, there is one.
    pub fn by_domain(&self, pods: &Pods<'a>) -> BTreeMap<Domain<'a>, i64> {
        let required = pods.topology.as_ref().and_then(|it| it.required);
        let (level, size) = pods.topology.as_ref().and_then(|it| it.slices).unzip();
        let mut by_slice: BTreeMap<_, i64> = BTreeMap::new();
        for host in self.hosts(pods) {
            let key = (self.domain(host, pods, required), self.domain(host, pods, level));
            *by_slice.entry(key).or_default() += self.slots(host, &pods.each);
        }
        let mut domains = BTreeMap::new();
        for ((domain, _), slots) in by_slice {
            *domains.entry(domain).or_default() += slots - slots % size.unwrap_or(1);
        }
        domains
    }

    /// The most of the pods that fit at once.
    pub fn most(&self, pods: &Pods<'a>) -> i64 {
        self.by_domain(pods).into_values().max().unwrap_or(0)
    }

    /// Whether `count` of the pods fit at once.
    pub fn holds(&self, pods: &Pods<'a>, count: i64) -> bool {
        if pods.topology.as_ref().is_some_and(|it| it.required.is_some() || it.slices.is_some()) {
            return self.most(pods) >= count;
        }
        let mut slots = 0;
        count == 0
            || self.hosts(pods).any(|host| {
                slots += self.slots(host, &pods.each);
                slots >= count
            })
    }

    /// Takes room for all of the pods, if they fit.
    pub fn place(&mut self, pods: &Pods<'a>) -> bool {
        let domains = self.by_domain(pods).into_iter().filter(|(_, slots)| *slots >= pods.count);
        let Some((tightest, _)) = domains.min_by_key(|(_, slots)| *slots) else {
            return pods.count == 0;
        };
        let required = pods.topology.as_ref().and_then(|it| it.required);
        let hosts = self.hosts(pods).filter(|&host| self.domain(host, pods, required) == tightest);
        let mut left = pods.count;
        for host in hosts.collect::<Vec<_>>() {
            let count = self.slots(host, &pods.each).min(left);
            let each = pods.each.iter().map(|(name, amount)| (name.as_str(), *amount));
            self.change(host, each.chain([(PODS, Quantity::units(1))]), count);
            left -= count;
        }
        true
    }

    /// Gives back what the pods of these Workloads take.
    pub fn evict(&mut self, workloads: &[&Workload]) {
        let fleet = self.fleet;
        let workloads: HashSet<_> = workloads.iter().copied().map(ptr::from_ref).collect();
        for (place, host) in fleet.hosts.iter().enumerate().filter(|_| !workloads.is_empty()) {
            let evicted = |own: &Workload| workloads.contains(&ptr::from_ref(own));
            for tenant in host.tenants.iter().filter(|it| it.workload.is_some_and(evicted)) {
                self.change(place, fleet.taken_by(tenant.pod).into_iter(), -1);
            }
        }
    }

    fn change<'n>(
        &mut self,
        host: usize,
        each: impl Iterator<Item = (&'n str, Quantity)>,
        times: i64,
    ) {
        for (name, amount) in each.filter(|_| times != 0) {
            let changes = self.changes.entry(host).or_default();
            *changes.entry(name.to_owned()).or_default() += amount.times(times);
        }
    }
}

/// Whether pods get nodes if they wait, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Fits,
    /// Only this many of them at a time.
    InTurns(i64),
    /// Only on nodes that are out of service, or that are taken by pods which do not end.
    Blocked,
    Never,
}

impl Fit {
    pub fn of<'a>(fleet: &Fleet<'a>, pods: &Pods<'a>) -> Self {
        let eventually = Room::new(fleet, When::Eventually);
        if eventually.holds(pods, if pods.take_turns { pods.fewest() } else { pods.count }) {
            Self::Fits
        } else if eventually.holds(pods, pods.fewest()) {
            Self::InTurns(eventually.most(pods))
        } else if Room::new(fleet, When::Empty).holds(pods, pods.fewest()) {
            Self::Blocked
        } else {
            Self::Never
        }
    }
}
