//! The webhooks beside a Kueue that kueue-operator does not run, and their metrics.

use serde_json::json;

use super::{
    Replica, local_queue, plane_with,
    warnings::{comes_to_warn_of, job},
};
use crate::support::{
    notebooks::{self, CertificateDirectory, notebook, queue_profile},
    objects::{self, NAMESPACE},
    plain_kueue::{config_file, config_map},
};

const PREFIX: &str = "kueue-system/kueue";

#[tokio::test]
async fn warnings_follow_kueues_own_configuration_and_are_counted() {
    let plane = &plane_with(&[notebooks::hardware_profile_crd()]).await;
    plane.install_plain_kueue(PREFIX, "").await;
    plane.apply_all(&[objects::namespace("team"), local_queue("team/batch")]).await;
    let replica = Replica::serving(plane, &CertificateDirectory::create()).await;
    let configure = async |settings: &str| {
        plane.apply(&config_map(PREFIX, &config_file("v1beta2", settings))).await;
    };
    let job = &job("team", "batch");

    plane.dry_run(job).await.quietly();
    configure("managedJobsNamespaceSelector: {matchLabels: {batch: 'on'}}").await;
    comes_to_warn_of(plane, job, &["managedJobsNamespaceSelector is batch=on"]).await;
    plane.edit(NAMESPACE, "team", &json!({"metadata": {"labels": {"batch": "on"}}})).await;
    comes_to_warn_of(plane, job, &[]).await;
    configure("integrations: {frameworks: [pod]}").await;
    comes_to_warn_of(plane, job, &["Framework BatchJob is not enabled"]).await;
    configure("integrations: [").await;
    comes_to_warn_of(plane, job, &[]).await;

    plane.apply(&queue_profile("team/small", json!({}), "batch")).await;
    let cases = [
        (job.clone(), "warn-queue", "allowed"),
        (self::job("team", "missing"), "warn-queue", "warned"),
        (notebook("team/one", "small"), "mutate-notebook", "patched"),
        (notebook("team/one", "missing"), "mutate-notebook", "denied"),
    ];
    for (object, webhook, outcome) in cases {
        let read = || {
            let series = [
                format!(r#"webhook_requests_total{{webhook="{webhook}",outcome="{outcome}"}}"#),
                format!(r#"webhook_duration_seconds_count{{webhook="{webhook}"}}"#),
            ];
            series.map(|series| replica.operator.metric(&series).unwrap())
        };
        let before = read();

        plane.dry_run(&object).await;

        assert_eq!(read(), before.map(|count| count + 1.0), "{webhook} {outcome}");
    }
}
