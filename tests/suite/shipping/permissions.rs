//! Least privilege, in the base and in the bundle.

use std::collections::BTreeSet;

use queue_steward::api::names::{ADMIN_BINDING, VIEWER_BINDING};
use serde_json::Value;

use super::{bundle, csv, page, programs, texts, whole_base};
use crate::support::rig::{items, text};

/// One verb on one resource.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    everywhere: bool,
    group: String,
    pub resource: String,
    verb: String,
    names: Vec<String>,
}

pub fn rights_in(objects: &[Value]) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for object in objects {
        // For all namespaces, OLM makes a ClusterRole of `permissions` too.
        let install = &object["spec"]["install"]["spec"];
        let grants = ["clusterPermissions", "permissions"].map(|field| items(&install[field]));
        for rule in grants.into_iter().flatten().chain([object]).flat_map(|of| items(&of["rules"]))
        {
            assert_eq!(rule.get("nonResourceURLs"), None);
            for group in texts(&rule["apiGroups"]) {
                for resource in texts(&rule["resources"]) {
                    rights.extend(texts(&rule["verbs"]).into_iter().map(|verb| Right {
                        everywhere: object["kind"] != "Role",
                        group: group.clone(),
                        resource: resource.clone(),
                        verb,
                        names: texts(&rule["resourceNames"]),
                    }));
                }
            }
        }
    }
    assert!(!rights.is_empty());
    rights
}

impl Right {
    fn is_for_registration(&self) -> bool {
        match self.resource.as_str() {
            "validatingwebhookconfigurations" => self.names.is_empty(),
            "mutatingwebhookconfigurations" => self.names == ["queue-steward-explainer"],
            _ => false,
        }
    }

    fn is_for_webhooks(&self) -> bool {
        self.resource == "secrets" || self.group == "admissionregistration.k8s.io"
    }
}

pub fn rights_without_webhooks() -> BTreeSet<Right> {
    rights_in(whole_base()).into_iter().filter(|right| !right.is_for_webhooks()).collect()
}

#[test]
fn the_bundle_grants_what_the_base_grants_but_nothing_for_a_certificate() {
    let mut expected = rights_without_webhooks();
    expected.extend(rights_in(whole_base()).into_iter().filter(Right::is_for_registration));

    assert_eq!(rights_in(&bundle()), expected);
}

#[test]
fn there_is_no_wildcard_and_no_escalation() {
    for right in rights_in(whole_base()) {
        let Right { group, resource, verb, .. } = &right;
        assert!(!format!("{group}{resource}{verb}").contains('*'), "{right:?}");
        let only_reads =
            resource == "serviceaccounts" && ["list", "watch"].contains(&verb.as_str());
        assert!(!resource.starts_with("serviceaccounts") || only_reads, "{right:?}");
        assert!(!["escalate", "impersonate"].contains(&verb.as_str()), "{right:?}");
    }
}

#[test]
fn no_secret_but_our_own_is_reached_and_no_webhook_configuration_but_our_own_is_written() {
    let rights = rights_in(whole_base()).into_iter().filter(Right::is_for_webhooks);
    let rights = rights
        .filter(|right| right.resource == "secrets" || !["list", "watch"].contains(&&*right.verb));

    let reached: BTreeSet<_> = rights
        .map(|it| format!("{} {} {}", it.resource, it.names.join("+"), it.everywhere))
        .collect();

    assert_eq!(
        Vec::from_iter(reached),
        [
            "mutatingwebhookconfigurations 00-queue-steward+queue-steward true",
            "mutatingwebhookconfigurations queue-steward-explainer true",
            "secrets queue-steward-explainer-tls false",
            "secrets queue-steward-webhook-tls false",
            "validatingwebhookconfigurations queue-steward true",
            "validatingwebhookconfigurations queue-steward-explainer true",
        ]
    );
}

#[test]
fn config_maps_roles_and_bindings_are_reached_only_by_name() {
    let guarded = |right: &Right| {
        right.resource == "configmaps" || right.group == "rbac.authorization.k8s.io"
    };
    let reached: BTreeSet<_> = rights_in(whole_base())
        .into_iter()
        .filter(guarded)
        .map(|right| right.names.join("+"))
        .collect();

    assert_eq!(
        Vec::from_iter(reached),
        [
            "cluster-autoscaler-status",
            "kueue-batch-admin-role+queue-steward-viewer",
            "kueue-clusterqueue-viewer-role",
            "kueue-manager-config",
            "queue-steward-batch-admins+queue-steward-viewers"
        ]
    );
}

#[test]
fn only_local_queues_priority_classes_records_and_the_explainers_own_webhook_can_be_deleted() {
    let deletes =
        rights_in(whole_base()).into_iter().filter(|right| right.verb.starts_with("delete"));

    let deletes: Vec<_> = deletes.map(|right| right.verb + " " + &right.resource).collect();

    assert_eq!(
        deletes,
        [
            "delete mutatingwebhookconfigurations",
            "delete localqueues",
            "delete workloadpriorityclasses",
            "delete usagerecords"
        ]
    );
}

#[test]
fn the_explainer_writes_only_events_records_its_lease_its_certificate_and_its_webhooks() {
    let own = Vec::from_iter(
        programs()[1].iter().filter(|object| !super::olm::is_for_users(object)).cloned(),
    );
    let writes = rights_in(&own)
        .into_iter()
        .filter(|right| !["get", "list", "watch"].contains(&&*right.verb));

    let written: BTreeSet<_> =
        writes.filter(|right| !right.is_for_webhooks()).map(|right| right.resource).collect();

    assert_eq!(Vec::from_iter(written), ["events", "leases", "usagerecords"]);
}

#[test]
fn no_cluster_role_binding_or_webhook_has_kueue_in_its_name() {
    let swept = |object: &&Value| {
        let kind = text(&object["kind"]);
        kind.starts_with("ClusterRole") || kind.ends_with("WebhookConfiguration")
    };
    let csv = csv();
    let install = &csv["spec"]["install"]["spec"];
    let bundle = bundle();
    let ours =
        whole_base().iter().chain(&bundle).filter(swept).map(|object| &object["metadata"]["name"]);
    // OLM derives the names of its roles, bindings and webhook configurations from these.
    let stems = [&csv["metadata"]["name"], &install["deployments"][0]["name"]];
    let webhooks = items(&csv["spec"]["webhookdefinitions"]).iter().map(|it| &it["generateName"]);
    let made = [ADMIN_BINDING, VIEWER_BINDING].map(str::to_owned);

    for name in ours.chain(stems).chain(webhooks).map(text).chain(made) {
        assert!(name.contains("queue-steward") && !name.contains("kueue"), "{name}");
    }
}

#[test]
fn the_manual_lists_exactly_the_rights_that_are_granted() {
    let quoted = |cell: &str| -> Vec<String> {
        cell.split('`').skip(1).step_by(2).map(str::to_owned).collect()
    };
    let mut documented = BTreeSet::new();
    for row in page("permissions.md").lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').map(quoted).collect();
        for resource in &cells[1] {
            let with = |verb: &String| (resource.clone(), cells[2].clone(), verb.clone());
            documented.extend(cells[3].iter().map(with));
        }
    }
    let granted: BTreeSet<_> =
        rights_in(whole_base()).into_iter().map(|it| (it.resource, it.names, it.verb)).collect();

    let differences: Vec<_> = granted.symmetric_difference(&documented).collect();
    assert!(differences.is_empty(), "docs/reference/permissions.md differs in {differences:?}");
}
