//! The scheduler's rules, each on the smallest cluster that shows it. There is one resource, cpu.

use serde_json::{Value, json, value::to_raw_value};

use super::{Scheduler, quota::FlavorResource, requests::Size};
use crate::{
    explain::Snapshot,
    k8s::{meta::Id, names::group_of},
};

const QUEUES: &str = "kueue.x-k8s.io/v1beta2";

#[derive(Default)]
struct Cluster {
    snapshot: Snapshot,
    admitted: u32,
}

#[derive(Debug, PartialEq)]
enum Answer {
    Refused,
    /// The flavor, and the Workloads that are preempted.
    Admitted(String, Vec<String>),
}

fn admitted(flavor: &str, victims: &[&str]) -> Answer {
    Answer::Admitted(flavor.to_owned(), victims.iter().map(|&name| name.to_owned()).collect())
}

fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// Each is a flavor's name, and its quota.
fn quota(flavors: &[(&str, Value)]) -> Value {
    let flavors = flavors.iter().map(|(name, quota)| json!({"name": name, "resources": [merged(json!({"name": "cpu"}), quota.clone())]}));
    json!({"resourceGroups": [{"coveredResources": ["cpu"], "flavors": Value::from_iter(flavors)}]})
}

fn nominal(cpu: u32) -> Value {
    json!({"nominalQuota": cpu})
}

fn preemption(within: &str, reclaim: &str) -> Value {
    json!({"preemption": {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}})
}

fn spec(count: u32, cpu: u32, priority: i64) -> Value {
    let template = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}});
    json!({"priority": priority, "podSets": [{"name": "main", "count": count, "template": template}]})
}

impl Cluster {
    fn add(&mut self, api_version: &str, kind: &str, name: &str, object: Value) -> &mut Self {
        let namespace = if kind == "Workload" { "team" } else { "" };
        let object = merged(object, json!({"metadata": {"name": name, "uid": name}}));
        let id = Id { namespace, group: group_of(api_version), kind, name };
        self.snapshot.add(id, api_version, &to_raw_value(&object).unwrap()).unwrap();
        self
    }

    /// With quota in the flavor `main`, unless `more` says otherwise.
    fn queue(&mut self, name: &str, cohort: &str, own: Value, more: Value) -> &mut Self {
        let spec = merged(merged(quota(&[("main", own)]), json!({"cohortName": cohort})), more);
        self.add(QUEUES, "ClusterQueue", name, json!({"spec": spec}))
    }

    fn cohort(&mut self, name: &str, parent: &str, more: Value) -> &mut Self {
        self.add(
            QUEUES,
            "Cohort",
            name,
            json!({"spec": merged(json!({"parentName": parent}), more)}),
        )
    }

    fn fair_sharing(&mut self) -> &mut Self {
        let config = json!({"preemption": {"preemptionPolicy": "FairSharing"}});
        self.add("kueue.openshift.io/v1", "Kueue", "cluster", json!({"spec": {"config": config}}))
    }

    /// Later than all the work before it. Its name is its queue's, and then a dash.
    fn running(&mut self, name: &str, cpu: u32, priority: i64) -> &mut Self {
        self.running_with(name, cpu, priority, json!({}))
    }

    fn running_with(&mut self, name: &str, cpu: u32, priority: i64, more: Value) -> &mut Self {
        self.admitted += 1;
        let time = format!("2026-01-01T00:00:{:02}Z", self.admitted);
        let assignment =
            json!({"name": "main", "flavors": {"cpu": "main"}, "resourceUsage": {"cpu": cpu}});
        let status = json!({
            "admission": {"clusterQueue": name.split('-').next(), "podSetAssignments": [assignment]},
            "conditions": [{"type": "QuotaReserved", "status": "True", "lastTransitionTime": time}],
        });
        let workload = json!({"metadata": {"creationTimestamp": time}, "spec": spec(1, cpu, priority), "status": status});
        self.add(QUEUES, "Workload", name, merged(workload, more))
    }

    fn submit(&mut self, queue: &str, cpu: u32, priority: i64) -> Answer {
        self.submit_as(queue, json!({"spec": spec(1, cpu, priority)}))
    }

    fn submit_as(&mut self, queue: &str, workload: Value) -> Answer {
        self.add(QUEUES, "Workload", "new", workload);
        let (snapshot, scheduler) = (&self.snapshot, Scheduler::new(&self.snapshot));
        let queue = snapshot.cluster_queues.named(queue).found().unwrap();
        let workload = snapshot.workloads.get("team", "new").found().unwrap();
        let pending = scheduler.pending(queue, workload, Size::Full);
        scheduler.try_admit(&pending, &scheduler.state(queue), None).map_or(
            Answer::Refused,
            |admission| {
                let victims = admission.targets.iter().map(|target| target.workload.id().name);
                admitted(admission.flavors[0], &Vec::from_iter(victims))
            },
        )
    }

    fn maximum(&self, queue: &str) -> String {
        let quota = Scheduler::new(&self.snapshot).quota;
        quota
            .maximum(quota.member(queue), FlavorResource { flavor: "main", resource: "cpu" })
            .to_string()
    }
}

#[test]
fn a_queue_can_draw_what_its_tree_lends_within_each_limit_on_the_way() {
    let mut cluster = Cluster::default();
    cluster
        .cohort(
            "research",
            "company",
            quota(&[("main", json!({"nominalQuota": 0, "borrowingLimit": 2}))]),
        )
        .queue("vision", "research", nominal(4), json!({}))
        .queue("speech", "research", json!({"nominalQuota": 4, "borrowingLimit": 1}), json!({}))
        .queue("ads", "company", json!({"nominalQuota": 8, "lendingLimit": 3}), json!({}))
        .queue("alone", "", nominal(5), json!({}));

    let most = ["vision", "speech", "ads", "alone"].map(|queue| cluster.maximum(queue));

    assert_eq!(most, ["10", "5", "16", "5"]);
}

#[test]
fn cohorts_that_are_each_others_parents_are_found() {
    let mut cluster = Cluster::default();
    cluster.cohort("one", "two", json!({})).cohort("two", "one", json!({})).queue(
        "a",
        "one",
        nominal(4),
        json!({}),
    );

    let quota = Scheduler::new(&cluster.snapshot).quota;

    assert_eq!(quota.cohort_loop(quota.member("a")), Some(&["one", "two"][..]));
}

#[test]
fn effective_quotas_take_the_place_of_those_in_the_spec() {
    let mut cluster = Cluster::default();
    let status = json!({"effectiveQuotas": quota(&[("main", nominal(9))])});
    cluster.add(
        QUEUES,
        "ClusterQueue",
        "a",
        json!({"spec": quota(&[("main", nominal(4))]), "status": status}),
    );

    assert_eq!(cluster.maximum("a"), "9");
}

#[test]
fn a_flavor_that_needs_borrowing_is_passed_over_only_if_the_queue_says_so() {
    let choice = |when_can_borrow: &str| {
        let both = quota(&[("main", nominal(1)), ("spare", nominal(4))]);
        let fungibility = json!({"flavorFungibility": {"whenCanBorrow": when_can_borrow}});
        let mut cluster = Cluster::default();
        cluster.queue("a", "all", nominal(0), merged(both, fungibility)).queue(
            "b",
            "all",
            nominal(4),
            json!({}),
        );
        cluster.submit("a", 2, 0)
    };

    assert_eq!(choice("MayStopSearch"), admitted("main", &[]));
    assert_eq!(choice("TryNextFlavor"), admitted("spare", &[]));
}

#[test]
fn preemption_takes_the_lowest_priority_and_the_newest_and_spares_what_it_does_not_need() {
    let mut cluster = Cluster::default();
    cluster.queue("a", "", nominal(7), preemption("LowerPriority", "Never"));
    cluster
        .running("a-old", 1, 1)
        .running("a-large", 4, 2)
        .running("a-new", 1, 1)
        .running("a-peer", 1, 5);

    assert_eq!(cluster.submit("a", 1, 5), admitted("main", &["a-new"]));
    assert_eq!(cluster.submit("a", 4, 5), admitted("main", &["a-large"]));
    assert_eq!(cluster.submit("a", 7, 5), Answer::Refused);
}

#[test]
fn a_workload_of_equal_priority_is_preempted_only_by_one_that_was_queued_before_it() {
    let mut cluster = Cluster::default();
    cluster
        .queue("a", "", nominal(1), preemption("LowerOrNewerEqualPriority", "Never"))
        .running("a-holder", 1, 0);
    let queued_at =
        |time: &str| json!({"metadata": {"creationTimestamp": time}, "spec": spec(1, 1, 0)});
    let (earlier, later) = (queued_at("2025-01-01T00:00:00Z"), queued_at("2027-01-01T00:00:00Z"));

    assert_eq!(cluster.submit_as("a", earlier.clone()), admitted("main", &["a-holder"]));
    assert_eq!(cluster.submit_as("a", later), Answer::Refused);

    // Answers are cached by this key, so it must tell the two apart.
    cluster.add(QUEUES, "Workload", "earlier", earlier);
    let (snapshot, scheduler) = (&cluster.snapshot, Scheduler::new(&cluster.snapshot));
    let queue = snapshot.cluster_queues.named("a").found().unwrap();
    let key = |name| {
        scheduler
            .pending(queue, snapshot.workloads.get("team", name).found().unwrap(), Size::Full)
            .key()
    };
    assert!(key("earlier") != key("new"));
}

#[test]
fn a_queue_reclaims_its_own_quota_and_preempts_nobody_to_borrow() {
    let mut cluster = Cluster::default();
    cluster.queue("a", "all", nominal(2), preemption("Never", "Any")).queue(
        "b",
        "all",
        nominal(2),
        json!({}),
    );
    cluster.running("b-own", 2, 9).running("b-borrowed", 2, 9);

    assert_eq!(cluster.submit("a", 2, 0), admitted("main", &["b-borrowed"]));
    assert_eq!(cluster.submit("a", 3, 0), Answer::Refused);
}

fn two_departments() -> Cluster {
    let mut cluster = Cluster::default();
    for (department, queues) in [("research", ["vision", "speech"]), ("product", ["ads", "search"])]
    {
        cluster.cohort(department, "company", json!({}));
        for queue in queues {
            cluster.queue(queue, department, nominal(2), preemption("Never", "Any"));
        }
    }
    cluster
}

#[test]
fn work_that_borrows_only_within_its_own_cohort_is_safe_from_another_cohort() {
    let mut cluster = two_departments();
    cluster.queue("speech", "research", nominal(2), preemption("Never", "LowerPriority"));
    cluster.running("vision-urgent", 4, 9).running("ads-borrower", 4, 0);

    assert_eq!(cluster.submit("speech", 2, 5), Answer::Refused);
}

#[test]
fn a_workload_above_its_queues_quota_reclaims_that_of_its_cohort() {
    let mut cluster = two_departments();
    cluster.running("ads-own", 4, 0).running("ads-borrowed", 4, 0);

    assert_eq!(cluster.submit("vision", 3, 0), admitted("main", &["ads-borrowed"]));
}

#[test]
fn under_fair_sharing_a_borrower_preempts_until_the_shares_are_even() {
    let mut cluster = Cluster::default();
    cluster.queue("idle", "all", nominal(4), json!({}));
    for queue in ["a", "b"] {
        cluster.queue(queue, "all", nominal(0), preemption("Never", "Any"));
    }
    for name in ["b-1", "b-2", "b-3", "b-4"] {
        cluster.running(name, 1, 0);
    }
    assert_eq!(cluster.submit("a", 2, 0), Answer::Refused);

    cluster.fair_sharing();

    assert_eq!(cluster.submit("a", 2, 0), admitted("main", &["b-4", "b-3"]));
    assert_eq!(cluster.submit("a", 3, 0), Answer::Refused);
}

#[test]
fn pods_that_have_finished_give_their_quota_back() {
    let mut cluster = Cluster::default();
    let half_done = json!({"spec": spec(4, 1, 0), "status": {"reclaimablePods": [{"name": "main", "count": 2}]}});
    cluster.queue("a", "", nominal(4), json!({})).running_with("a-sweep", 4, 0, half_done);

    assert_eq!(cluster.submit("a", 2, 0), admitted("main", &[]));
    assert_eq!(cluster.submit("a", 3, 0), Answer::Refused);
}

#[test]
fn an_elastic_job_that_grows_needs_only_the_difference() {
    let mut cluster = Cluster::default();
    cluster.queue("a", "", nominal(4), json!({})).running("a-slice", 3, 0);
    let grown = |pods| {
        let annotations = json!({"kueue.x-k8s.io/workload-slice-replacement-for": "team/a-slice"});
        json!({"metadata": {"annotations": annotations}, "spec": spec(pods, 1, 0)})
    };

    assert_eq!(cluster.submit_as("a", grown(4)), admitted("main", &[]));
    assert_eq!(cluster.submit_as("a", grown(5)), Answer::Refused);
}
