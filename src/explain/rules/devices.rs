//! Device requests that Kueue cannot charge.

use std::collections::BTreeSet;

use serde_json::json;

use super::plain_kueue;
use super::{mentions, quote};
use crate::{
    api::names::STACK_NAME,
    explain::{
        Explainer,
        demand::{device_requests, mapping_behind, mapping_of},
        finding::{Finding, Outlook, Reason},
        kubectl::{KUEUE, add},
        snapshot::Lookup,
    },
    k8s::{
        dra::ClaimTemplate,
        meta::Id,
        pod::{PodSpec, Requirements},
    },
    kueue::workload::Workload,
};

/// `routed` is whether its queues are in order.
pub fn refused(explainer: &Explainer<'_>, workload: &Workload, routed: bool) -> Vec<Finding> {
    let said = workload.refusal().map_or("", |refusal| &refusal.message);
    let turned_away = workload
        .status
        .conditions
        .when_false("Requeued")
        .is_some_and(|it| it.reason == "Inadmissible");
    let complains = turned_away || said.contains("DeviceClass") || mentions(said, "DRA");
    // A Kueue that got as far as queues or quota has accepted the devices, or has DRA off.
    if !complains && (!routed || !workload.status.resource_requests.is_empty()) {
        return Vec::new();
    }
    let namespace = &workload.metadata.namespace;
    let specs = || workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec);
    let mut findings: Vec<_> =
        specs().flat_map(|spec| unsupported(explainer, workload, spec, said)).collect();
    // Pod sets often share a claim.
    let mut seen = BTreeSet::new();
    findings.retain(|finding| seen.insert(finding.cause.clone()));

    let requests = specs().flat_map(|spec| device_requests(explainer.snapshot, namespace, spec));
    let mut classes: BTreeSet<&str> = requests.map(|it| it.device_class_name.as_str()).collect();
    let named = said.split_once(" is not mapped").and_then(|(before, _)| before.rsplit(' ').next());
    classes.extend(named);
    let vague = turned_away
        && findings.is_empty()
        && named.is_none()
        && !["insufficient", "selector", "counter", "capacity", "failed"]
            .iter()
            .any(|word| said.contains(word));
    findings.extend(classes.into_iter().filter_map(|class| {
        let blamed = named == Some(class);
        match (explainer.snapshot.kueue(), mapping_of(explainer.snapshot, class)) {
            (_, Some(mapping)) => {
                (blamed || vague).then(|| awaiting_restart(explainer, class, &mapping.name))
            }
            (Lookup::Found(_), None) => Some(unmapped(explainer, class, "is in no")),
            (_, None) if blamed => Some(unmapped(explainer, class, "is in no")),
            (_, None) => vague
                .then(|| unmapped(explainer, class, "is probably in no").and(quote("Kueue", said))),
        }
    }));
    if findings.iter().any(|finding| finding.outlook == Outlook::Stuck) && vague {
        findings.retain(|finding| finding.outlook == Outlook::Stuck);
    }
    findings
}

fn unsupported(
    explainer: &Explainer<'_>,
    workload: &Workload,
    spec: &PodSpec,
    said: &str,
) -> Vec<Finding> {
    let namespace = &workload.metadata.namespace;
    let refusal = |cause: String, message: String| {
        Finding::new(Reason::UnsupportedDeviceRequest, cause, message)
    };
    let mut findings = Vec::new();
    for claim in &spec.resource_claims {
        let id = |kind, name| Id { namespace, group: "resource.k8s.io", kind, name };
        if let Some(name) = &claim.resource_claim_name {
            let message = format!(
                "Its pods use ResourceClaim {name} directly. Kueue accepts devices only through a ResourceClaimTemplate."
            );
            findings.push(refusal(format!("ResourceClaim {namespace}/{name}"), message).fix(
                "Make a template of this claim's spec, and resubmit with resourceClaimTemplateName",
                explainer.kubectl.on("get", id("ResourceClaim", name), &["-o", "yaml"]),
            ));
        }
        let Some(name) = &claim.resource_claim_template_name else { continue };
        let cause = format!("ResourceClaimTemplate {namespace}/{name}");
        let show = explainer.kubectl.on("get", id("ResourceClaimTemplate", name), &["-o", "yaml"]);
        const ADVICE: &str =
            "A template cannot be edited. Recreate it, asking for an exact count of one class";
        let template = match explainer.snapshot.claim_templates.get(namespace, name) {
            Lookup::Unknown if said.contains(&format!("{name:?} not found")) => Lookup::Absent,
            known => known,
        };
        match template {
            Lookup::Found(template) => findings.extend(uncountable(template).map(|what| {
                let message =
                    format!("In ResourceClaimTemplate {name}, {what}, which Kueue cannot count.");
                refusal(cause, message).fix(ADVICE, show)
            })),
            Lookup::Absent => {
                let message =
                    format!("Its pods name ResourceClaimTemplate {name}, which does not exist.");
                let list =
                    explainer.kubectl.run(&["get", "resourceclaimtemplates", "-n", namespace]);
                findings.push(
                    refusal(cause, message).fix("Create it, or resubmit with one of these", list),
                );
            }
            Lookup::Unknown if said.contains("not supported") && mentions(said, name) => {
                let message =
                    format!("Kueue cannot count what ResourceClaimTemplate {name} asks for.");
                findings.push(refusal(cause, message).and(quote("It", said)).fix(ADVICE, show));
            }
            Lookup::Unknown => {}
        }
    }
    for resource in
        spec.requests(&Requirements::default(), None).keys().filter(|name| name.contains('/'))
    {
        let how = match mapping_behind(explainer.snapshot, resource) {
            Some((class, mapping)) if !mapping.sources.is_empty() => {
                format!("DeviceClass {class}, whose mapping {} charges a counter", mapping.name)
            }
            None if said.contains(&format!("extended resource {resource} resolves")) => {
                let class =
                    said.split_once("DeviceClass ").and_then(|(_, rest)| rest.split(' ').next());
                format!(
                    "DeviceClass {}, whose mapping charges a counter",
                    class.unwrap_or_default()
                )
            }
            _ => continue,
        };
        let message = format!(
            "It requests {resource}, which stands for {how}. Kueue can charge that only through a ResourceClaimTemplate."
        );
        let list = explainer.kubectl.run(&["get", "resourceclaimtemplates", "-n", namespace]);
        findings.push(
            refusal(resource.clone(), message)
                .fix("Resubmit with a claim template in place of the request", list),
        );
    }
    findings
}

fn uncountable(template: &ClaimTemplate) -> Option<String> {
    template.requests().iter().find_map(|request| {
        let feature = match &request.exactly {
            _ if !request.first_available.is_empty() => "firstAvailable",
            Some(exact) if exact.allocation_mode == "All" && !exact.admin_access => {
                "allocationMode: All"
            }
            _ => return None,
        };
        Some(format!("request {} uses {feature}", request.name))
    })
}

fn awaiting_restart(explainer: &Explainer<'_>, class: &str, mapping: &str) -> Finding {
    let message = format!(
        "DeviceClass {class} is already mapped, to {mapping}, but Kueue has yet to restart: it reads mappings only when it starts."
    );
    let finding =
        Finding::new(Reason::DeviceClassUnmapped, format!("DeviceClass {class}"), message);
    match explainer.snapshot.plain_kueue() {
        Some(kueue) => plain_kueue::restart(explainer, kueue, finding),
        None => finding
            .outlook(Outlook::Clears)
            .fix("Follow the restart", explainer.kubectl.describe(KUEUE)),
    }
}

fn unmapped(explainer: &Explainer<'_>, class: &str, verb: &str) -> Finding {
    const ADVICE: &str = "An administrator can map it, which restarts Kueue; the ClusterQueue then needs quota for it";
    let snapshot = explainer.snapshot;
    let message = format!(
        "It claims devices of DeviceClass {class}, which {verb} device class mapping, so Kueue cannot charge for them."
    );
    let finding =
        Finding::new(Reason::DeviceClassUnmapped, format!("DeviceClass {class}"), message);
    if snapshot.device_classes.named(class).is_absent() {
        let list = explainer.kubectl.run(&["get", "deviceclasses"]);
        return finding
            .and("No such class exists.")
            .fix("Recreate the claim template with one of these", list);
    }
    if snapshot.is_plain() {
        return plain_kueue::reconfigure(explainer, finding);
    }
    let mapping = json!({"name": class, "deviceClassNames": [class]});
    if let Some(stack) = snapshot.managed_stack() {
        let mappings = &stack.spec.components.kueue.dra;
        let asked = mappings.device_class_mappings.iter().find(|it| it.mapping.has_class(class));
        let asked = asked.map(|it| format!("mapping/{}", it.mapping.name));
        let show = explainer.kubectl.run(&["describe", "dss", STACK_NAME]);
        let mut subjects = asked.iter().cloned().chain([format!("deviceclass/{class}")]);
        if let Some(objection) = subjects.find_map(|subject| stack.status.objection(&subject)) {
            let finding = finding.and(quote("queue-steward", &objection.message));
            return finding.fix("An administrator can see what the mapping needs", show);
        }
        if asked.is_some() {
            let finding =
                finding.and("The DataScienceStack maps it, but that has yet to reach Kueue.");
            return finding.outlook(Outlook::Unsure).fix("Follow the operator", show);
        }
        return finding.fix(
            ADVICE,
            match mappings.device_class_mappings.is_empty() {
                true => explainer
                    .kubectl
                    .set_in_stack(json!({"dra": {"deviceClassMappings": [mapping]}})),
                false => explainer.kubectl.patch_stack(&json!([add(
                    "/spec/components/kueue/dra/deviceClassMappings/-",
                    mapping
                )])),
            },
        );
    }
    let Some(kueue) = snapshot.kueue().found() else {
        // Writing a list that we cannot see could wipe it.
        let discover = explainer.kubectl.set_in_stack(json!({"dra": {"discovery": "Auto"}}));
        let finding = finding.and("If it was mapped a moment ago, Kueue has yet to restart.");
        return finding.fix("An administrator can have every class mapped", discover);
    };
    let patch = match kueue.spec.mappings.is_empty() {
        true => json!({"spec": {"config": {"resources": {"deviceClassMappings": [mapping]}}}}),
        false => json!([add("/spec/config/resources/deviceClassMappings/-", mapping)]),
    };
    finding.fix(ADVICE, explainer.kubectl.patch(KUEUE, &patch))
}
