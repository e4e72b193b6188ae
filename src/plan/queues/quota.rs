//! How much of each resource the cluster has.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashMapExt};

use crate::{
    cluster::table::AnyTable,
    k8s::{meta::Name, quantity::Quantity, taint::Taint},
    kueue::mapping::Mapping,
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::accelerator::Vendor,
};

/// Always covered, and first: nearly every pod asks for them.
pub const BASICS: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Clone, Debug, Default)]
pub struct Stock {
    pub total: Quantity,
    /// There may be more than `total`, so quota may rise but not fall.
    pub provisional: bool,
    pub vendor: Option<&'static Vendor>,
}

#[derive(Debug)]
pub struct Hardware<'a> {
    pub stocks: BTreeMap<String, Stock>,
    /// Files without a node say nothing of what the cluster has.
    pub unseen: bool,
    pub taints: BTreeSet<&'a Taint>,
}

impl<'a> Hardware<'a> {
    pub fn measure(context: &Context<'a>, mappings: &[Mapping], report: &mut Report) -> Self {
        let cluster = context.cluster;
        let mut totals: HashMap<&Name, Quantity> = HashMap::new();
        let mut taints = BTreeSet::new();
        for node in cluster.nodes.facts().filter(|node| !node.reserved) {
            node.allocatable
                .iter()
                .for_each(|(name, amount)| *totals.entry(name).or_default() += *amount);
            taints.extend(node.taints.iter().map(|taint| &**taint));
        }
        let stock = |name: &str, total| {
            (name.to_owned(), Stock { total, provisional: false, vendor: Vendor::of_name(name) })
        };
        let mut stocks: BTreeMap<_, _> =
            totals.into_iter().map(|(name, total)| stock(name, total)).collect();
        stocks.remove("pods");

        let nodes: HashMap<&str, _> = match mappings {
            [] => HashMap::new(),
            _ => cluster.nodes.iter().map(|(key, node)| (key.name.as_str(), &node.fact)).collect(),
        };
        for mapping in mappings {
            let supply = context.inventory.supply(mapping);
            let stock = stocks.entry(mapping.name.clone()).or_default();
            stock.provisional = supply.provisional || !cluster.device_classes.is_known();
            stock.vendor = supply.vendor;
            for (node, amount) in supply.by_node {
                match node.and_then(|name| nodes.get(name.as_str())) {
                    Some(node) if node.reserved => {}
                    // A device plugin and a DRA driver on one node offer the same devices.
                    Some(node) => {
                        let plugin =
                            node.allocatable.iter().find(|(name, _)| **name == mapping.name);
                        stock.total += (amount
                            - plugin.map_or(Quantity::ZERO, |(_, amount)| *amount))
                        .max(Quantity::ZERO);
                    }
                    None => stock.total += amount,
                }
            }
            if let Some(cause) = supply.unknown {
                let why = why!(
                    CountUnknown,
                    "the count is unknown because {cause}. Its quota may rise but not fall; minimumQuota sets a floor"
                );
                report.add(Topic::Quota, &mapping.name, Verdict::withheld(why));
            }
        }
        let unseen = cluster.offline && cluster.nodes.is_empty();
        if unseen {
            report.note(
                "Not checked: what the nodes offer. The input has no Node, so no quota is lowered.",
            );
        }
        Self { stocks, unseen, taints }
    }

    pub fn offers(&self, resource: &str) -> bool {
        self.stocks.get(resource).is_some_and(|stock| stock.total.is_positive())
    }

    /// The resources that a workload could ask for.
    pub fn offered(&self) -> impl Iterator<Item = &str> {
        self.stocks
            .iter()
            .filter(|(_, stock)| stock.total.is_positive())
            .map(|(name, _)| name.as_str())
    }
}
