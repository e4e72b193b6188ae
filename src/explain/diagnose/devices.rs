//! Device requests that Kueue cannot charge.

use std::collections::{BTreeSet, HashSet};

use serde_json::json;

use super::{
    cause::{Cause, Note, Speaker},
    finding::{Finding, Reason},
    fix::{Advice, Change, KUEUE, STACK, Step, Task, add},
    kueue,
};
use crate::{
    explain::{
        Explainer,
        forecast::{Outlook, complaint::mentions},
        scheduler::requests::{device_requests, mapping_behind, mapping_of},
        snapshot::Lookup,
    },
    k8s::{
        dra::ClaimTemplate,
        meta::Id,
        pod::{PodClaim, PodSpec, Requirements},
    },
    kueue::workload::Workload,
};

const TEMPLATE: &str = "ResourceClaimTemplate";

fn dra_object<'a>(namespace: &'a str, kind: &'a str, name: &'a str) -> Id<'a> {
    Id { namespace, group: "resource.k8s.io", kind, name }
}

/// `is_routed` is whether its queues are in order.
pub fn refused<'a>(
    model: &Explainer<'a>,
    workload: &'a Workload,
    is_routed: bool,
) -> Vec<Finding<'a>> {
    let (snapshot, namespace) = (model.snapshot, workload.metadata.namespace.as_str());
    let said = workload.refusal().map_or("", |refusal| &refusal.message);
    let was_turned_away = workload
        .status
        .conditions
        .when_false("Requeued")
        .is_some_and(|requeued| requeued.reason == "Inadmissible");
    let complains = was_turned_away || said.contains("DeviceClass") || mentions(said, "DRA");
    // A Kueue that got as far as queues or quota has accepted the devices, or has DRA off.
    if !complains && (!is_routed || !workload.status.resource_requests.is_empty()) {
        return Vec::new();
    }
    let specs = || workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec);
    let of_claims = specs()
        .flat_map(|spec| &spec.resource_claims)
        .filter_map(|claim| unsupported(model, namespace, claim, said));
    let mut findings: Vec<_> = of_claims
        .chain(specs().filter_map(|spec| counter_requested(model, namespace, spec, said)))
        .collect();
    // Pod sets often share a claim.
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.group()));

    let named = said.split_once(" is not mapped").and_then(|(before, _)| before.rsplit(' ').next());
    let requests = specs().flat_map(|spec| device_requests(snapshot, namespace, spec));
    let classes: BTreeSet<&str> =
        requests.map(|request| request.device_class_name.as_str()).chain(named).collect();
    let has_other_cause = ["insufficient", "selector", "counter", "capacity", "failed"]
        .iter()
        .any(|word| said.contains(word));
    let is_vague = was_turned_away && findings.is_empty() && named.is_none() && !has_other_cause;
    findings.extend(classes.into_iter().filter_map(|class| {
        let is_blamed = named == Some(class);
        match mapping_of(snapshot, class) {
            Some(mapping) => {
                (is_blamed || is_vague).then(|| not_loaded(model, class, &mapping.name))
            }
            None if is_blamed || snapshot.kueue().found().is_some() => {
                Some(unmapped(model, class, true))
            }
            None => is_vague.then(|| unmapped(model, class, false).quote(Speaker::Kueue, said)),
        }
    }));
    if is_vague && findings.iter().any(|finding| finding.outlook == Outlook::WillNotHelp) {
        findings.retain(|finding| finding.outlook == Outlook::WillNotHelp);
    }
    findings
}

fn unsupported<'a>(
    model: &Explainer<'a>,
    namespace: &'a str,
    claim: &'a PodClaim,
    said: &'a str,
) -> Option<Finding<'a>> {
    let finding = |cause, id| Finding::new(Reason::UnsupportedDeviceRequest, cause).about(id);
    if let Some(name) = &claim.resource_claim_name {
        let id = dra_object(namespace, "ResourceClaim", name);
        return Some(
            finding(Cause::DirectClaim(name), id)
                .fix(Advice::Resubmit(Change::WithClaimTemplate), [Step::Show(id)]),
        );
    }
    let template = claim.resource_claim_template_name.as_deref()?;
    let id = dra_object(namespace, TEMPLATE, template);
    let uncountable = |feature| {
        finding(Cause::TemplateUncountable { template, feature }, id)
            .fix(Advice::RecreateTemplate, [Step::Show(id)])
    };
    match model.snapshot.claim_templates.get(namespace, template) {
        Lookup::Found(found) => {
            uncountable_feature(found).map(|feature| uncountable(Some(feature)))
        }
        Lookup::Unknown if said.contains("not supported") && mentions(said, template) => {
            Some(uncountable(None).quote(Speaker::Kueue, said))
        }
        Lookup::Unknown if !said.contains(&format!("{template:?} not found")) => None,
        Lookup::Unknown | Lookup::Absent => Some(
            finding(Cause::TemplateMissing(template), id)
                .fix(Advice::CreateOrChooseFromList, [Step::list(TEMPLATE, namespace)]),
        ),
    }
}

fn uncountable_feature(template: &ClaimTemplate) -> Option<&'static str> {
    template.requests().iter().find_map(|request| match &request.exactly {
        _ if !request.first_available.is_empty() => Some("firstAvailable"),
        Some(exact) if exact.allocation_mode == "All" && !exact.admin_access => {
            Some("allocationMode: All")
        }
        _ => None,
    })
}

/// Kueue charges a counter only through a claim template.
fn counter_requested<'a>(
    model: &Explainer<'a>,
    namespace: &'a str,
    spec: &PodSpec,
    said: &'a str,
) -> Option<Finding<'a>> {
    let mut extended =
        spec.requests(&Requirements::default(), None).into_keys().filter(|name| name.contains('/'));
    extended.find_map(|resource| {
        let class = match mapping_behind(model.snapshot, &resource) {
            Some((class, mapping)) if !mapping.sources.is_empty() => class,
            None if said.contains(&format!("extended resource {resource} resolves")) => {
                said.split_once("DeviceClass ")?.1.split(' ').next()?
            }
            _ => return None,
        };
        let finding = Finding::new(
            Reason::UnsupportedDeviceRequest,
            Cause::CounterRequested { resource, class },
        );
        Some(
            finding.fix(
                Advice::Resubmit(Change::WithClaimTemplate),
                [Step::list(TEMPLATE, namespace)],
            ),
        )
    })
}

fn not_loaded<'a>(model: &Explainer<'a>, class: &'a str, mapping: &'a str) -> Finding<'a> {
    let finding =
        Finding::new(Reason::DeviceClassUnmapped, Cause::MappingNotLoaded { class, mapping })
            .about(dra_object("", "DeviceClass", class));
    match model.snapshot.plain_kueue() {
        // Nothing restarts it when its ConfigMap is edited by hand.
        Some(plain) => finding.outlook(Outlook::MayHelp).fix(
            Advice::Administrator(Task::RestartKueue),
            [Step::Restart(kueue::deployment(plain))],
        ),
        None => finding
            .outlook(Outlook::WillHelp)
            .fix(Advice::Administrator(Task::Look), [Step::Describe(KUEUE)]),
    }
}

fn unmapped<'a>(model: &Explainer<'a>, class: &'a str, is_certain: bool) -> Finding<'a> {
    let (snapshot, map) = (model.snapshot, Advice::Administrator(Task::MapDeviceClass));
    let finding =
        Finding::new(Reason::DeviceClassUnmapped, Cause::ClassUnmapped { class, is_certain })
            .about(dra_object("", "DeviceClass", class));
    if snapshot.device_classes.named(class).is_absent() {
        return finding
            .note(Note::NoSuchClass)
            .fix(Advice::ChooseFromList, [Step::list("DeviceClass", "")]);
    } else if snapshot.is_plain() {
        return kueue::reconfigure(model, finding);
    }
    let mapping = json!({"name": class, "deviceClassNames": [class]});
    if let Some(stack) = snapshot.managed_stack() {
        let mappings = &stack.spec.components.kueue.dra.device_class_mappings;
        let asked = mappings.iter().find(|asked| asked.mapping.has_class(class));
        let mut subjects = asked
            .map(|asked| format!("mapping/{}", asked.mapping.name))
            .into_iter()
            .chain([format!("deviceclass/{class}")]);
        let look = |finding: Finding<'a>| {
            finding.fix(Advice::Administrator(Task::Look), [Step::Describe(STACK)])
        };
        return match subjects.find_map(|subject| stack.status.objection(&subject)) {
            Some(objection) => look(finding.quote(Speaker::Steward, &objection.message)),
            None if asked.is_some() => {
                look(finding.note(Note::MappingOnItsWay).outlook(Outlook::MayHelp))
            }
            None if mappings.is_empty() => finding
                .fix(map, [Step::set_in_stack(json!({"dra": {"deviceClassMappings": [mapping]}}))]),
            None => finding.fix(
                map,
                [Step::Patch(
                    STACK,
                    json!([add("/spec/components/kueue/dra/deviceClassMappings/-", mapping)]),
                )],
            ),
        };
    }
    let step = match snapshot.kueue().found() {
        // Writing a list that we cannot see could wipe it.
        None => Step::set_in_stack(json!({"dra": {"discovery": "Auto"}})),
        Some(kueue) if kueue.spec.mappings.is_empty() => Step::Patch(
            KUEUE,
            json!({"spec": {"config": {"resources": {"deviceClassMappings": [mapping]}}}}),
        ),
        Some(_) => Step::Patch(
            KUEUE,
            json!([add("/spec/config/resources/deviceClassMappings/-", mapping)]),
        ),
    };
    finding.fix(map, [step])
}
