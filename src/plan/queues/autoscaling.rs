//! The decisions of `followAutoscalers`.

use crate::{
    cluster::facts::node_group::{Bound, DECLARED_CAPACITY},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::{
        autoscalers::Counted,
        node_groups::{NodeGroup, NodeGroups},
    },
    text::some_of,
};

pub fn report(
    context: &Context<'_>,
    groups: &NodeGroups<'_>,
    counted: &[Counted],
    report: &mut Report,
) {
    for (group, counted) in groups.all.iter().zip(counted) {
        let name = format!("{}/{}", group.kind.to_lowercase(), group.key);
        report.add(Topic::Autoscaler, &name, verdict_on(group, counted));
    }
    report_setting(context, groups, report);
}

fn verdict_on(group: &NodeGroup<'_>, counted: &Counted) -> Verdict {
    let kind = group.kind;
    match counted {
        Counted::AtMost { undeclared } => {
            let bound = match group.bound {
                Bound::Nodes { most, .. } => format!("its maximum of {most} nodes"),
                _ => "its limits".to_owned(),
            };
            let advice = format!(
                "its template lacks {}, so its quota moves to another flavor while it has no node. \
                 Add that to the labels in its template",
                some_of(undeclared, 8)
            );
            Verdict::enabled(why!(Discovered, "the quota counts this {kind} at {bound}"))
                .and((!undeclared.is_empty()).then_some(advice))
        }
        Counted::NoBound(key) => Verdict::fallback(why!(
            CountUnknown,
            "this {kind} states no maximum, so only its live nodes count. Set the annotation {key} to a number"
        )),
        Counted::NoShape => Verdict::fallback(why!(
            CountUnknown,
            "this {kind} has no node and declares no size for one, so it adds no quota. Add the \
             annotations {DECLARED_CAPACITY}/cpu, /memory and, for GPUs, /gpu-count and /gpu-type"
        )),
        Counted::Unlimited(resources) => Verdict::fallback(why!(
            CountUnknown,
            "this {kind} has no limit for {0}, so only its live nodes count there. Add {0} to spec.limits",
            some_of(resources, 8)
        )),
    }
}

fn report_setting(context: &Context<'_>, groups: &NodeGroups<'_>, report: &mut Report) {
    let cluster = context.cluster;
    let sources = [
        (
            "OpenShift MachineSets",
            ["machinesets.machine.openshift.io", "machines.machine.openshift.io"],
        ),
        ("Cluster API", ["machinesets.cluster.x-k8s.io"; 2]),
        ("Karpenter NodePools", ["nodepools.karpenter.sh"; 2]),
    ];
    let absent = sources
        .iter()
        .filter(|(_, crds)| crds.iter().any(|crd| cluster.crds.named(crd).found().is_none()));
    let absent = some_of(absent.filter(|_| !cluster.offline).map(|(name, _)| name), sources.len());
    let is_asked = context.asked.capacity.follow_autoscalers.is_some();
    let verdict = match groups.all.len() {
        0 if !is_asked && groups.sign_of_autoscaler(cluster).is_none() => return,
        0 => Verdict::fallback(why!(
            DependencyMissing,
            "no MachineSet, MachineDeployment or NodePool autoscales, so only live nodes count. \
             With any other autoscaler, set minimumQuota"
        )),
        count => Verdict::enabled(why!(Discovered, "groups of nodes that autoscale: {count}")),
    };
    let absent = (!absent.is_empty()).then(|| format!("not installed: {absent}"));
    report.add(Topic::Capacity, "followAutoscalers", verdict.and(absent));
}
