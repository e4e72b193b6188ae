//! What somebody learns who sees one namespace: the line, and why something was stopped.

use serde_json::json;

use super::{
    report::Report,
    world::{QUEUE_LABEL, World, condition, cpu, in_both_versions, uid},
};
use crate::support::objects::object;

const CLASS_LABEL: &str = "kueue.x-k8s.io/priority-class";

/// `run-0` to `run-2` wait in that order, and Kueue has answered only the first.
fn sweep(world: &mut World) -> &mut World {
    world.running_job("first", 4);
    for number in 0..3 {
        let name = format!("run-{number}");
        let created =
            json!({"metadata": {"creationTimestamp": format!("2026-01-01T00:00:0{number}Z")}});
        world.job(&name, cpu(1)).edit(&format!("Workload/{name}"), created);
    }
    world.refuse("run-0", "insufficient unused quota for cpu")
}

#[test]
fn a_place_is_exact_only_where_the_whole_line_was_seen() {
    in_both_versions(|world| {
        sweep(world).explain("job/run-2").says("with 2 ahead of it");

        world.edit("ClusterQueue/shared", json!({"status": {"pendingWorkloads": 200}}));
        let report = world.explain("job/run-2");
        report.says("with at least 2 ahead of it");
        assert_eq!(report.findings()[0]["place"], json!({"ahead": 2, "exact": false}));
    });
}

#[test]
fn a_sibling_or_the_local_queue_speaks_for_a_workload_that_kueue_has_not_tried() {
    in_both_versions(|world| {
        sweep(world).remove("ClusterQueue/").job("unlike", cpu(2));
        world
            .explain("job/run-2")
            .is(&["WaitingForQuota"])
            .says("job/run-0, which asks for the same");
        world.explain("job/unlike").is(&["Unrecognized"]);

        world.edit("LocalQueue/main", json!({"status": {"pendingWorkloads": 4}}));
        world.explain("job/unlike").is(&["WaitingForQuota"]).waiting_helps(());
    });
}

#[test]
fn without_a_name_my_work_is_listed_with_its_places_and_a_selector_narrows_it() {
    let world = &mut World::new("v1beta2");
    sweep(world).label("Job/run-2", "sweep", "lr");

    let text = world.run(&["-n", "team"]).stdout;
    let rows = text.lines().filter(|line| line.contains("  WaitingForQuota  "));
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")));
    assert_eq!(
        rows,
        [0, 1, 2].map(|place| format!("job/run-{place} WaitingForQuota yes {place}")),
        "{text}"
    );

    assert_eq!(
        Report(world.run(&["-l", "sweep=lr", "-o", "json"]).json()).all("object"),
        ["job/run-2"]
    );
    assert_eq!(world.run(&["-l", "sweep=wd"]).stdout, "Nothing that matches sweep=wd waits.\n");
    assert_eq!(world.run(&["-l", "a=b=c"]).code, Some(1));
}

#[test]
fn a_misspelt_priority_class_is_matched_to_one_that_my_other_workloads_use() {
    in_both_versions(|world| {
        let class = world.by_version(
            json!({"priorityClassName": "urgent"}),
            json!({"priorityClassRef": {"name": "urgent"}}),
        );
        world.running_job("first", 1).spec("Workload/first", class);
        world.job("train", cpu(1)).remove("Workload/train").label(
            "Job/train",
            CLASS_LABEL,
            "urgnet",
        );
        world
            .explain("job/train")
            .is(&["PriorityClassMissing"])
            .says("priority-class=urgent")
            .omits("create");
    });
}

#[test]
fn a_preempted_pod_is_explained_by_its_event_once_it_is_gone() {
    in_both_versions(|world| {
        let said = format!(
            "Preempted to accommodate a workload (UID: {}) due to prioritization",
            uid("Workload/urgent")
        );
        world.running_job("urgent", 4).deployment("main");
        world.event("Pod/shell", "Stopped", &said).event("Pod/model-a-old", "Stopped", &said);

        world
            .explain("pod/shell")
            .is(&["Preempted"])
            .says("stopped it for job/urgent")
            .omits("UID");
        let report = world.explain("deployment/model");
        report
            .is(&["WaitingForQuota", "Preempted"])
            .says("pod/model-a-old was preempted: Kueue stopped it for job/urgent");
    });
}

#[test]
fn a_failed_job_says_that_its_pod_ran_out_of_memory() {
    let world = &mut World::new("v1beta2");
    let ended =
        json!({"name": "main", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}});
    let main = json!({"name": "main", "resources": {"limits": {"memory": "2Gi"}}});
    let pod = json!({"spec": {"containers": [main]}, "status": {"phase": "Failed", "containerStatuses": [ended]}});
    world.running_job("train", 1).edit("Pod/train-0", pod);
    world.conditions(
        "Job/train",
        &[condition("Failed", true, "BackoffLimitExceeded", "backoff limit")],
    );
    world
        .explain("job/train")
        .is(&["Finished"])
        .says("(OOMKilled), with a limit of 2Gi")
        .says("more memory");
}

#[test]
fn a_stateful_set_whose_priority_label_changed_is_told_that_it_keeps_the_old_one() {
    in_both_versions(|world| {
        world.running_job("first", 4).replicated("StatefulSet", "model", "main");
        world.workload("model", "main", cpu(1)).own("Workload/model", "StatefulSet/model");
        world.label("StatefulSet/model", CLASS_LABEL, "urgent");
        world
            .explain("sts/model")
            .is(&["WaitingForQuota", "StalePriority"])
            .says("keeps priority 0");
    });
}

#[test]
fn a_cron_job_is_scheduled_before_its_first_run_and_skips_runs_behind_a_queued_one() {
    in_both_versions(|world| {
        let template = json!({"metadata": {"labels": {QUEUE_LABEL: "main"}}});
        let spec = json!({"schedule": "0 * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": template});
        world.add(object(("batch/v1", "CronJob"), "team/hourly", json!({"spec": spec})));
        world.explain("cronjob/hourly").is(&["Scheduled"]).says("has not run yet");

        world.running_job("first", 4).job("hourly-1", cpu(1)).own("Job/hourly-1", "CronJob/hourly");
        world
            .explain("cj/hourly")
            .is(&["WaitingForQuota", "RunsSkipped"])
            .says("every run is skipped");
    });
}

#[test]
fn no_fix_repeats_the_question_and_what_runs_has_no_word_on_what_was_hidden() {
    let world = &mut World::new("v1beta2");
    world.running_job("first", 1).job("train", cpu(9)).remove("ClusterQueue/");
    world.refuse("train", "request (9) > maximum capacity (4)");

    let report = world.explain("job/train");
    assert_eq!(report.omits("explain").all("advice"), ["Resubmit it with fewer or smaller pods"]);
    let text = world.run(&["job/first"]).stdout;
    assert!(
        text.starts_with("job/first in team: Running\n") && !text.contains("Could not see"),
        "{text}"
    );
}
