//! Translating each section of Kueue's configuration file.

use serde_json::Value;

use super::{
    file::{
        AdmissionFairSharing, FairSharing, File, Integrations, MultiKueue, Requeuing, Seconds,
        WaitForPodsReady,
    },
    translation::{GANG_POLICY, GANG_TIMEOUT, Translation},
};
use crate::{
    client::yaml,
    k8s::names::{is_dns_label, is_dns_subdomain, is_qualified_name},
    kueue::{
        config::SettingValue, configuration::FileMapping, framework::Framework,
        mapping::MAX_MAPPINGS,
    },
};

const LARGEST_FILE: usize = 64 * 1024;
const V1BETA1_TIMEOUT_SECONDS: i64 = 300;

/// How Kueue itself is run, which kueue-operator now decides. None of it affects admission.
const PLUMBING: [&str; 15] = [
    "kind",
    "metadata",
    "namespace",
    "webhook",
    "leaderElection",
    "metrics",
    "health",
    "pprofBindAddress",
    "controller",
    "tls",
    "internalCertManagement",
    "clientConnection",
    "queueVisibility",
    "visibilityServer",
    "objectRetentionPolicies",
];

impl Translation {
    pub fn of(text: &str) -> Result<Self, String> {
        if text.len() > LARGEST_FILE {
            return Err("it is over the limit of 64 KiB".to_owned());
        }
        // A syntax error says more than the wrong type that it may cause on an earlier line.
        yaml::documents(text)
            .try_for_each(|document| document.map(drop))
            .map_err(|error| error.to_string())?;
        let file: File =
            yaml::first_document(text).map_err(|error| error.to_string())?.unwrap_or_default();
        // In v1beta2 a section is on by being there; v1beta1 has `enable`.
        let on_if_present = match file.api_version.as_deref() {
            None | Some("config.kueue.x-k8s.io/v1beta1") => false,
            Some("config.kueue.x-k8s.io/v1beta2") => true,
            Some(other) => {
                return Err(format!(
                    "apiVersion {other:?} is not config.kueue.x-k8s.io/v1beta1 or v1beta2"
                ));
            }
        };

        let mut out = Self::default();
        if let Some(unlabelled) = file.manage_jobs_without_queue_name {
            let policy = if unlabelled { "None" } else { "QueueName" };
            out.text("manageJobsWithoutQueueName", "workloadManagement.labelPolicy", policy);
        }
        file.integrations.into_iter().for_each(|section| out.integrations(section));
        let mut rest = file.rest;
        let gates = rest.get_mut("featureGates").and_then(Value::as_object_mut);
        if gates.and_then(|gates| gates.remove("DisableWaitForPodsReady")) == Some(true.into()) {
            out.text("featureGates.DisableWaitForPodsReady", GANG_POLICY, "None");
        } else if let Some(section) = file.wait_for_pods_ready {
            out.gang_scheduling(section, on_if_present);
        }
        file.fair_sharing.into_iter().for_each(|section| out.preemption(section, on_if_present));
        file.admission_fair_sharing
            .into_iter()
            .for_each(|section| out.admission_fair_sharing(section));
        let MultiKueue { external_frameworks, rest: other } = file.multi_kueue.unwrap_or_default();
        let names = external_frameworks.into_iter().flatten().map(|entry| entry.name);
        out.external_frameworks("multiKueue.externalFrameworks", names);
        out.drop_all("multiKueue.", other);
        let resources = file.resources.unwrap_or_default();
        for mapping in resources.device_class_mappings.into_iter().flatten() {
            out.mapping(mapping);
        }
        out.drop_all("resources.", resources.rest);
        rest.retain(|field, _| !PLUMBING.contains(&field.as_str()));
        if let Some(Value::Object(gates)) = rest.remove("featureGates") {
            out.drop_all("featureGates.", gates.into_iter().collect());
        }
        out.drop_all("", rest);
        Ok(out)
    }

    fn integrations(&mut self, section: Integrations) {
        for name in section.frameworks.into_iter().flatten() {
            match Framework::of_integration(&name) {
                Some(framework) => drop(self.frameworks.insert(framework.to_string())),
                None => self.drop(&name, "kueue-operator has no such framework"),
            }
        }
        self.external_frameworks(
            "integrations.externalFrameworks",
            section.external_frameworks.into_iter().flatten(),
        );
        for key in section.label_keys_to_copy.into_iter().flatten() {
            let from = format!("integrations.labelKeysToCopy.{key}");
            let name = key.rsplit('/').next().unwrap_or_default();
            if is_qualified_name(&key) && is_dns_label(name) {
                self.entry(&from, "integrations.labelKeysToCopy", 64, &[("key", &key)]);
            } else {
                self.drop(&from, "the Kueue resource takes only keys whose name is lower-case letters, digits and '-'");
            }
        }
        self.drop_all("integrations.", section.rest);
    }

    fn external_frameworks(&mut self, path: &str, names: impl Iterator<Item = String>) {
        for name in names {
            let from = format!("{path}.{name}");
            match name.splitn(3, '.').collect::<Vec<_>>()[..] {
                [kind, version, group]
                    if is_qualified_name(kind)
                        && is_dns_label(version)
                        && is_dns_subdomain(group) =>
                {
                    let fields = [("group", group), ("version", version), ("kind", kind)];
                    self.entry(&from, path, 32, &fields);
                }
                _ => self.drop(&from, "it is not of the form Kind.version.group"),
            }
        }
    }

    fn gang_scheduling(&mut self, section: WaitForPodsReady, on_if_present: bool) {
        // Kueue 0.19 waits for pods unless it is told not to.
        if !section.enable.unwrap_or(on_if_present) {
            return self.text("waitForPodsReady", GANG_POLICY, "None");
        }
        let from = |field: &str| format!("waitForPodsReady.{field}");
        let to = |field: &str| format!("gangScheduling.byWorkload.{field}");
        // v1beta1 blocks admission by default, and v1beta2 does not.
        let blocks = section.block_admission.unwrap_or(!on_if_present);
        let admission = if blocks { "Sequential" } else { "Parallel" };
        self.text("waitForPodsReady", GANG_POLICY, "ByWorkload");
        self.text(&from("blockAdmission"), &to("admission"), admission);
        self.number(&from("timeout"), GANG_TIMEOUT, seconds(section.timeout), 30..=86_400);
        self.default_timeout_seconds =
            (section.timeout.is_none() && !on_if_present).then_some(V1BETA1_TIMEOUT_SECONDS);
        let recovery = seconds(section.recovery_timeout);
        self.number(&from("recoveryTimeout"), &to("recoveryTimeoutSeconds"), recovery, 0..=86_400);
        section.requeuing_strategy.into_iter().for_each(|strategy| self.requeuing(strategy));
        self.drop_all("waitForPodsReady.", section.rest);
    }

    fn requeuing(&mut self, strategy: Requeuing) {
        let from = |field: &str| format!("waitForPodsReady.requeuingStrategy.{field}");
        let to = |field: &str| format!("gangScheduling.byWorkload.requeuingStrategy.{field}");
        let before = self.settings.len();
        match strategy.timestamp.as_deref() {
            Some(known @ ("Eviction" | "Creation")) => {
                self.text(&from("timestamp"), &to("timeReference"), known)
            }
            Some(_) => {
                self.drop(&from("timestamp"), "the Kueue resource takes Eviction or Creation")
            }
            None => {}
        }
        let retries = strategy.backoff_limit_count;
        self.number(&from("backoffLimitCount"), &to("retryLimit"), retries, 1..=200);
        let base =
            self.within(&from("backoffBaseSeconds"), strategy.backoff_base_seconds, 30..=3600);
        let max = self.within(&from("backoffMaxSeconds"), strategy.backoff_max_seconds, 30..=7200);
        // The CRD's rule on these two fails unless both are there, so Kueue's defaults fill in.
        if base.or(max).is_some() || self.settings.len() > before {
            let longest = max.unwrap_or(3600);
            let source = |field: &str, given: Option<i64>| {
                given.map_or("waitForPodsReady.requeuingStrategy".to_owned(), |_| from(field))
            };
            // Kueue caps every delay at the maximum, so a larger base means the same as this.
            let first = base.unwrap_or(60).min(longest);
            let both = [("backoffBaseSeconds", base, first), ("backoffMaxSeconds", max, longest)];
            for (field, given, value) in both {
                self.set(&source(field, given), &to(field), SettingValue::Number(value));
            }
        }
        self.drop_all(&from(""), strategy.rest);
    }

    fn preemption(&mut self, section: FairSharing, on_if_present: bool) {
        let fair = section.enable.unwrap_or(on_if_present);
        let policy = if fair { "FairSharing" } else { "Classical" };
        self.text("fairSharing", "preemption.preemptionPolicy", policy);
        let fixed = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
        let asked = section.preemption_strategies.unwrap_or_default();
        if fair && !asked.is_empty() && asked != fixed {
            let cause = format!("kueue-operator always uses {}", fixed.join(", then "));
            self.drop("fairSharing.preemptionStrategies", &cause);
        }
        self.drop_all("fairSharing.", section.rest);
    }

    fn admission_fair_sharing(&mut self, section: AdmissionFairSharing) {
        let from = |field: &str| format!("admissionFairSharing.{field}");
        let to = |field: &str| format!("admissionFairSharing.custom.{field}");
        let (field, given) = (from("usageHalfLifeTime"), seconds(section.usage_half_life_time));
        let Some(half_life) = self.within(&field, given.or(Some(0)), 1..=31_536_000) else {
            let cause = "it cannot be carried over without its usageHalfLifeTime";
            return self.drop("admissionFairSharing", cause);
        };
        self.text("admissionFairSharing", "admissionFairSharing.configuration", "Custom");
        self.set(&field, &to("usageHalfLifeTimeSeconds"), SettingValue::Number(half_life));
        let (field, given) =
            (from("usageSamplingInterval"), seconds(section.usage_sampling_interval));
        self.number(&field, &to("usageSamplingIntervalSeconds"), given, 1..=3600);
        for (name, weight) in section.resource_weights.into_iter().flatten() {
            let (from, weight) = (from(&format!("resourceWeights.{name}")), weight.to_string());
            if is_qualified_name(&name) && !weight.starts_with('-') {
                let fields = [("name", &*name), ("weight", &*weight)];
                self.entry(&from, &to("resourceWeights"), 16, &fields);
            } else {
                self.drop(&from, "a weight needs a valid resource name, and cannot be negative");
            }
        }
        self.drop_all(&from(""), section.rest);
    }

    fn mapping(&mut self, mapping: FileMapping) {
        let from = format!("resources.deviceClassMappings.{}", mapping.name);
        if !mapping.is_countable() {
            return self.drop(&from, "the Kueue resource takes one source, and only a counter");
        }
        let mapping = mapping.to_mapping();
        match mapping.defect() {
            Some(defect) => self.drop(&from, &defect),
            None if self.mappings.len() >= MAX_MAPPINGS => {
                self.drop(&from, "there are more mappings than Kueue takes")
            }
            None => self.mappings.push(mapping),
        }
    }
}

fn seconds(duration: Option<Seconds>) -> Option<i64> {
    duration.map(|Seconds(seconds)| seconds)
}
