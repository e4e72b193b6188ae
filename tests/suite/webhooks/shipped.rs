//! The webhook configurations, as they are shipped.

use queue_steward::kueue::framework::Framework;
use serde_json::{Value, json};

use crate::support::notebooks::webhook_configurations;

#[test]
fn the_webhooks_fail_open_quickly_and_are_safe_from_kueue_operators_cleanup() {
    let configurations = webhook_configurations();
    assert_eq!(configurations.len(), 3);
    for configuration in configurations {
        assert!(!configuration["metadata"]["name"].to_string().contains("kueue"));
        for webhook in configuration["webhooks"].as_array().unwrap() {
            assert!(!webhook["name"].to_string().contains("kueue"), "{webhook}");
            assert!(!webhook["rules"].to_string().contains('*'), "{webhook}");
            assert_eq!(webhook["timeoutSeconds"], 2, "{webhook}");
            assert_eq!([&webhook["failurePolicy"], &webhook["sideEffects"]], ["Ignore", "None"]);
        }
    }
}

#[test]
fn the_label_webhook_runs_before_kueues_whatever_names_its_configuration() {
    let configuration = &webhook_configurations()[0];
    let webhook = &configuration["webhooks"][0];

    assert_eq!(webhook["clientConfig"]["service"]["path"], "/label-job");
    // OLM names a configuration after its webhook, and Helm puts a release's name before Kueue's.
    for name in [&configuration["metadata"]["name"], &webhook["name"]] {
        assert!(name.as_str().unwrap() < "a-kueue-mutating-webhook-configuration", "{name}");
    }
}

#[test]
fn every_framework_is_labelled_if_it_names_no_queue_and_warned_of_if_it_does() {
    let has = |list: &Value, item: &str| list.as_array().unwrap().contains(&item.into());

    for (index, operator) in [(0, "DoesNotExist"), (2, "Exists")] {
        let webhook = &webhook_configurations()[index]["webhooks"][0];
        for row in Framework::ALL.iter().map(|framework| framework.row()) {
            let mut rules = webhook["rules"].as_array().unwrap().iter();
            let covered = rules.any(|rule| {
                has(&rule["apiGroups"], row.group) && has(&rule["resources"], row.plural)
            });
            assert!(covered, "{} has no rule for {}", webhook["name"], row.name);
        }
        let selector = &webhook["objectSelector"]["matchExpressions"][0];
        assert_eq!(*selector, json!({"key": super::QUEUE, "operator": operator}));
    }
}
