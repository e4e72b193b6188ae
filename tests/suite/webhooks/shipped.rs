//! The webhook configurations, as they are shipped.

use queue_steward::kueue::framework::Framework;
use serde_json::{Value, json};

use crate::support::notebooks::webhook_configurations;

#[test]
fn the_webhooks_fail_open_quickly_and_are_safe_from_kueue_operators_cleanup() {
    let configurations = webhook_configurations();
    assert_eq!(configurations.len(), 2);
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
fn warn_queue_is_called_for_every_framework_but_only_with_the_label() {
    let webhook = &webhook_configurations()[1]["webhooks"][0];
    let has = |list: &Value, item: &str| list.as_array().unwrap().contains(&item.into());

    for row in Framework::ALL.iter().map(|framework| framework.row()) {
        let mut rules = webhook["rules"].as_array().unwrap().iter();
        let covered = rules
            .any(|rule| has(&rule["apiGroups"], row.group) && has(&rule["resources"], row.plural));
        assert!(covered, "deploy/base/webhooks.yaml has no rule for {}", row.name);
    }
    let labelled = json!([{"key": super::QUEUE, "operator": "Exists"}]);
    assert_eq!(webhook["objectSelector"], json!({"matchExpressions": labelled}));
}
