//! Requests that Kueue refuses, and pods that the API server will not create or that cannot have
//! their volumes.

use super::{Forecaster, Outlook, complaint::mentions, doubt::Doubt, resource_quotas::OverQuota};
use crate::{
    explain::{
        events::{FAILED_CREATE, FAILED_CREATE_POD, FAILED_MOUNT},
        graph::Unit,
        scheduler::requests::limit_defaults,
        wanted::Want,
    },
    k8s::{
        limit_range::BrokenBound,
        meta::Id,
        pod::PodSpec,
        pod_security::{self, Violation},
        quantity::Quantity,
    },
    kueue::{job::Object, workload::Workload},
};

/// What Kueue refuses before it looks at quota.
#[derive(Clone, Debug)]
pub enum InvalidRequest<'a> {
    OutOfRange {
        range: Id<'a>,
        broken: BrokenBound<'a>,
    },
    /// `range` is a LimitRange that gave one of the two amounts.
    AboveLimit {
        container: &'a str,
        resource: String,
        request: Quantity,
        limit: Quantity,
        range: Option<Id<'a>>,
    },
}

#[derive(Clone, Debug)]
pub enum PodRefusal<'a> {
    Missing(Id<'a>),
    PodSecurity(Violation<'a>),
    OutOfRange {
        range: Id<'a>,
        broken: BrokenBound<'a>,
    },
    /// A ResourceQuota has a limit on `key`, and a container does not state that amount.
    Unstated {
        quota: Id<'a>,
        key: &'a str,
    },
    OverQuota(OverQuota<'a>),
    /// What its controller says, and the ResourceQuota that this names.
    NotCreated {
        said: &'a str,
        quota: Option<Id<'a>>,
        outlook: Outlook,
    },
    VolumeUnavailable {
        claim: Id<'a>,
        outlook: Outlook,
    },
}

impl PodRefusal<'_> {
    pub fn outlook(&self) -> Outlook {
        match self {
            Self::OverQuota(OverQuota { outlook, .. })
            | Self::NotCreated { outlook, .. }
            | Self::VolumeUnavailable { outlook, .. } => *outlook,
            Self::Missing(_)
            | Self::PodSecurity(_)
            | Self::OutOfRange { .. }
            | Self::Unstated { .. } => Outlook::WillNotHelp,
        }
    }
}

const CLAIM: &str = "PersistentVolumeClaim";

fn core<'a>(namespace: &'a str, kind: &'a str, name: &'a str) -> Id<'a> {
    Id { namespace, group: "", kind, name }
}

fn pod_specs(workload: &Workload) -> impl Iterator<Item = &PodSpec> {
    workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec)
}

/// The account that the pods name, unless it is the one that every namespace has.
fn service_account(spec: &PodSpec) -> Option<&str> {
    spec.service_account_name.as_deref().filter(|name| !["", "default"].contains(name))
}

impl<'a> Forecaster<'a> {
    pub fn invalid_request(&self, workload: &'a Workload) -> Option<InvalidRequest<'a>> {
        let namespace = workload.metadata.namespace.as_str();
        let defaults = limit_defaults(self.snapshot, namespace);
        let ranges = || {
            self.snapshot
                .limit_ranges
                .within(namespace)
                .map(|(name, range)| (core(namespace, "LimitRange", name), range))
        };
        pod_specs(workload).find_map(|spec| {
            let broken =
                ranges().find_map(|(id, range)| Some((id, range.broken_bound(spec, &defaults)?)));
            if let Some((range, broken)) = broken {
                return Some(InvalidRequest::OutOfRange { range, broken });
            }
            spec.all_containers().find_map(|container| {
                let (own, defaulted) =
                    (&container.resources, container.resources.defaulted(&defaults));
                let (resource, request, limit) = defaulted.above_limit()?;
                let is_stated =
                    own.limits.contains_key(resource) && own.requests.contains_key(resource);
                let range = ranges()
                    .find(|(_, range)| !is_stated && range.defaults().names(resource))
                    .map(|(id, _)| id);
                Some(InvalidRequest::AboveLimit {
                    container: &container.name,
                    resource: resource.to_owned(),
                    request,
                    limit,
                    range,
                })
            })
        })
    }

    /// What the namespace's objects will do to a Workload's pods, however long it waits.
    pub fn foreseen_refusal(
        &self,
        unit: &Unit<'a>,
        workload: &'a Workload,
    ) -> Option<PodRefusal<'a>> {
        let namespace = workload.metadata.namespace.as_str();
        let mut claims = pod_specs(workload).flat_map(PodSpec::volume_claims);
        if let Some(name) =
            claims.find(|name| self.snapshot.volume_claims.get(namespace, name).is_absent())
        {
            return Some(PodRefusal::Missing(core(namespace, CLAIM, name)));
        }
        if unit.has_gated_pods() {
            return None;
        }
        pod_specs(workload)
            .find_map(|spec| self.uncreatable(namespace, spec))
            .or_else(|| self.exceeded_resource_quota(unit, workload).map(PodRefusal::OverQuota))
    }

    /// What may refuse the pods of a Workload for which no refusal is foreseen.
    pub fn refusal_doubt(&self, unit: &Unit<'a>, workload: &'a Workload) -> Option<Doubt<'a>> {
        let namespace = workload.metadata.namespace.as_str();
        let mut claims = pod_specs(workload).flat_map(PodSpec::volume_claims);
        let unread =
            claims.find(|name| self.snapshot.volume_claims.get(namespace, name).is_unknown());
        if unread.is_some() || pod_specs(workload).any(|spec| service_account(spec).is_some()) {
            self.want(Want::PodNeeds(namespace.to_owned()));
        }
        let may_stay_full =
            || !unit.has_gated_pods() && self.resource_quota_may_stay_full(unit, workload);
        unread
            .map(Doubt::UnreadClaim)
            .or_else(|| may_stay_full().then_some(Doubt::ResourceQuotaMayStayFull))
    }

    fn uncreatable(&self, namespace: &'a str, spec: &'a PodSpec) -> Option<PodRefusal<'a>> {
        let (snapshot, defaults) = (self.snapshot, limit_defaults(self.snapshot, namespace));
        if let Some(name) = service_account(spec)
            .filter(|name| snapshot.service_accounts.get(namespace, name).is_absent())
        {
            return Some(PodRefusal::Missing(core(namespace, "ServiceAccount", name)));
        }
        if let Some(name) = spec
            .runtime_class_name
            .as_deref()
            .filter(|name| snapshot.runtime_classes.named(name).is_absent())
        {
            return Some(PodRefusal::Missing(core("", "RuntimeClass", name)));
        }
        let enforcing = snapshot.namespaces.named(namespace).found();
        let violation =
            enforcing.and_then(|enforcing| pod_security::violation(&enforcing.metadata, spec));
        let by_range = || {
            snapshot.limit_ranges.within(namespace).find_map(|(name, range)| {
                let broken = range.broken_ratio(spec, &defaults)?;
                Some(PodRefusal::OutOfRange { range: core(namespace, "LimitRange", name), broken })
            })
        };
        violation.map(PodRefusal::PodSecurity).or_else(by_range).or_else(|| {
            let quotas = snapshot.resource_quotas.within(namespace);
            quotas.filter(|(_, quota)| quota.applies_to(spec) == Some(true)).find_map(
                |(name, quota)| {
                    Some(PodRefusal::Unstated {
                        quota: core(namespace, "ResourceQuota", name),
                        key: quota.unstated(spec, &defaults)?,
                    })
                },
            )
        })
    }

    /// The last that a controller said of a pod that it could not create.
    fn failure_to_create(&self, unit: &Unit<'a>) -> Option<&'a str> {
        let controllers = || unit.job.into_iter().chain(unit.controllers.iter().copied());
        let condition =
            controllers().find_map(|object| object.status.conditions.when_true("ReplicaFailure"));
        let newest_pod = unit
            .pods
            .iter()
            .filter_map(|pod| pod.metadata.creation_timestamp.as_deref()?.get(..19))
            .max();
        let unread = unit.job.is_none().then_some((unit.id, ""));
        let subjects =
            controllers().map(|object| (object.id(), object.metadata.uid.as_str())).chain(unread);
        let events = subjects.flat_map(|(id, uid)| {
            [FAILED_CREATE, FAILED_CREATE_POD]
                .map(|reason| self.snapshot.events.latest(reason, id, uid))
        });
        let event = events
            .flatten()
            .filter(|event| Some(event.time()) >= newest_pod)
            .max_by_key(|event| event.time());
        condition
            .map(|condition| condition.message.as_str())
            .or(event.map(|event| event.message.as_str()))
    }

    /// For a job that has fewer pods than it should.
    pub fn not_created(
        &self,
        unit: &Unit<'a>,
        admitted: Option<&'a Workload>,
    ) -> Option<PodRefusal<'a>> {
        let (snapshot, namespace, said) =
            (self.snapshot, unit.id.namespace, self.failure_to_create(unit));
        let has_none = unit.pods.is_empty()
            && snapshot.pods.includes(namespace)
            && unit.job.is_some_and(|job| job.status.active_pods() == 0);
        let suspect = admitted.filter(|_| has_none || said.is_some());
        if let Some(foreseen) = suspect.and_then(|workload| self.foreseen_refusal(unit, workload)) {
            return Some(foreseen);
        }
        let said = said?;
        if said.contains("serviceaccount") && said.contains("not found") {
            let name = word_after(said, "serviceaccount ")?;
            let exists = snapshot.service_accounts.get(namespace, name).found().is_some();
            return (!exists).then_some(PodRefusal::Missing(core(
                namespace,
                "ServiceAccount",
                name,
            )));
        }
        let quota =
            word_after(said, "exceeded quota: ").map(|name| core(namespace, "ResourceQuota", name));
        let readable = admitted.filter(|_| {
            quota.is_some_and(|id| {
                snapshot.resource_quotas.get(namespace, id.name).found().is_some()
            })
        });
        if let Some(full) = readable
            .filter(|_| unit.pods.is_empty())
            .and_then(|workload| self.full_resource_quota(unit, workload, 1))
        {
            return Some(PodRefusal::OverQuota(full));
        }
        let is_final = if quota.is_some() {
            let limits = amounts_after(said, "limited: ");
            let exceeds = |(key, need): (&str, Quantity)| {
                limits.iter().any(|&(limited, hard)| limited == key && need > hard)
            };
            // The event outlives a raise of the quota, so a quota that was read knows better.
            readable.is_none() && amounts_after(said, "requested: ").into_iter().any(exceeds)
        } else {
            ["forbidden", "is invalid", "denied the request"]
                .iter()
                .any(|phrase| said.contains(phrase))
        };
        Some(PodRefusal::NotCreated {
            said,
            quota,
            outlook: if is_final { Outlook::WillNotHelp } else { Outlook::MayHelp },
        })
    }

    /// For a pod that the scheduler refused with the message `said`.
    pub fn without_volume(&self, pod: &'a Object, said: &str) -> Option<PodRefusal<'a>> {
        let (namespace, spec) = (pod.id().namespace, pod.pod_spec()?);
        let is_missing = |name: &&str| {
            let claim = self.snapshot.volume_claims.get(namespace, name);
            claim.is_absent()
                || (claim.is_unknown() && said.contains(&format!("{name:?} not found")))
        };
        if let Some(name) = spec.volume_claims().find(is_missing) {
            return Some(PodRefusal::Missing(core(namespace, CLAIM, name)));
        }
        let name = spec
            .volume_claims()
            .find(|name| mentions(said, name))
            .or(spec.volume_claims().next())?;
        let outlook =
            if said.contains("being deleted") { Outlook::WillNotHelp } else { Outlook::MayHelp };
        said.to_lowercase().contains("volume").then_some(PodRefusal::VolumeUnavailable {
            claim: core(namespace, CLAIM, name),
            outlook,
        })
    }

    /// For a pod that has a node, and does not start.
    pub fn not_mounted(&self, pod: &'a Object) -> Option<PodRefusal<'a>> {
        let event = self.snapshot.events.latest(FAILED_MOUNT, pod.id(), &pod.metadata.uid);
        let said = &event
            .filter(|event| pod.status.phase == "Pending" && event.message.contains("not found"))?
            .message;
        [("configmap ", "ConfigMap"), ("secret ", "Secret")].into_iter().find_map(
            |(marker, kind)| {
                Some(PodRefusal::Missing(core(pod.id().namespace, kind, word_after(said, marker)?)))
            },
        )
    }
}

/// The word after `marker`, without quotes.
fn word_after<'t>(text: &'t str, marker: &str) -> Option<&'t str> {
    let rest = text.split_once(marker)?.1.trim_start_matches('"');
    rest.split(['"', ',', ' ']).next().map(|word| word.trim_end_matches(':'))
}

/// The `key=amount,key=amount` after `marker`.
fn amounts_after<'t>(text: &'t str, marker: &str) -> Vec<(&'t str, Quantity)> {
    let list = text.split_once(marker).and_then(|(_, rest)| rest.split(' ').next());
    let pairs =
        list.into_iter().flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.filter_map(|(key, amount)| Some((key, amount.parse().ok()?))).collect()
}
