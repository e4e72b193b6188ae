//! The settings of Kueue itself that change what it admits, from either way of installing it.

use super::{
    capabilities::{Build, Feature},
    config::{KueueSpec, SettingValue},
    configuration::{Configuration, Transformation},
};
use crate::k8s::{meta::Amounts, quantity::Quantity};

/// The default stands for settings that could not be read.
#[derive(Debug, Default)]
pub struct SchedulerSettings {
    pub are_known: bool,
    /// Empty without fair sharing.
    pub fair_strategies: Vec<FairStrategy>,
    pub has_admission_fair_sharing: bool,
    /// Whether admitted work is evicted if its pods are not ready in time. Nothing if that is
    /// left to a default that depends on Kueue's version.
    pub has_pods_ready_timeout: Option<bool>,
    /// Nothing is admitted, in any queue, until all admitted work is ready.
    pub blocks_admission: bool,
    /// A resource that a queue does not cover is let through.
    pub ignores_undeclared: bool,
    excluded_prefixes: Vec<String>,
    transformations: Vec<Transformation>,
}

/// When fair sharing lets a borrower preempt another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FairStrategy {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

const DEFAULT_STRATEGIES: [FairStrategy; 2] =
    [FairStrategy::LessThanOrEqualToFinalShare, FairStrategy::LessThanInitialShare];

impl SchedulerSettings {
    pub fn of_file(file: &Configuration, build: &Build) -> Self {
        let is_v1beta2 = file.api_version.ends_with("v1beta2");
        let fair_sharing = file.fair_sharing.as_ref().filter(|fair| is_v1beta2 || fair.enable);
        let strategy = |name: &String| match name.as_str() {
            "LessThanInitialShare" => FairStrategy::LessThanInitialShare,
            _ => FairStrategy::LessThanOrEqualToFinalShare,
        };
        let waits = file.wait_for_pods_ready.as_ref().filter(|waits| is_v1beta2 || waits.enable);
        let may_wait_by_default =
            is_v1beta2 && (build.version.is_none() || build.has(Feature::PODS_READY_BY_DEFAULT));
        Self {
            are_known: true,
            fair_strategies: match fair_sharing.map(|fair| &fair.preemption_strategies[..]) {
                None => Vec::new(),
                Some([]) => DEFAULT_STRATEGIES.into(),
                Some(names) => names.iter().map(strategy).collect(),
            },
            has_admission_fair_sharing: file.admission_fair_sharing.is_some(),
            has_pods_ready_timeout: match waits {
                Some(_) => Some(true),
                None => (!may_wait_by_default).then_some(false),
            },
            blocks_admission: waits
                .is_some_and(|waits| waits.block_admission.unwrap_or(!is_v1beta2)),
            ignores_undeclared: file.resources.quota_check_strategy.as_deref()
                == Some("IgnoreUndeclared"),
            excluded_prefixes: file.resources.exclude_resource_prefixes.clone(),
            transformations: file.resources.transformations.clone(),
        }
    }

    /// From kueue-operator's `Kueue` resource.
    pub fn of_resource(spec: &KueueSpec) -> Self {
        let text = |path: &str| {
            let setting = spec.settings.iter().find(|setting| setting.path == path)?;
            let SettingValue::Text(text) = &setting.value else { return None };
            Some(text.as_str()).filter(|text| !text.is_empty())
        };
        let is_fair = text("preemption.preemptionPolicy") == Some("FairSharing");
        let gangs = text("gangScheduling.policy");
        Self {
            are_known: true,
            fair_strategies: if is_fair { DEFAULT_STRATEGIES.into() } else { Vec::new() },
            has_admission_fair_sharing: text("admissionFairSharing.configuration").is_some(),
            has_pods_ready_timeout: gangs.map(|policy| policy.starts_with("ByWorkload")),
            blocks_admission: gangs == Some("ByWorkload")
                && text("gangScheduling.byWorkload.admission") == Some("Sequential"),
            ..Self::default()
        }
    }

    pub fn has_fair_sharing(&self) -> bool {
        !self.fair_strategies.is_empty()
    }

    /// What Kueue charges for these requests.
    pub fn charge_for(&self, mut requests: Amounts) -> Amounts {
        requests.retain(|name, _| !self.is_excluded(name));
        let mut charged = requests.clone();
        let applied =
            || self.transformations.iter().filter(|rule| requests.contains_key(&rule.input));
        for rule in applied().filter(|rule| rule.strategy.as_deref() == Some("Replace")) {
            charged.remove(&rule.input);
        }
        for Transformation { input, multiply_by, outputs, .. } in applied() {
            let factor = multiply_by.as_ref().and_then(|name| requests.get(name));
            let amount = factor.map_or(requests[input], |factor| product(requests[input], *factor));
            for (name, each) in outputs {
                *charged.entry(name.clone()).or_default() += product(*each, amount);
            }
        }
        charged
    }

    pub fn is_excluded(&self, resource: &str) -> bool {
        self.excluded_prefixes.iter().any(|prefix| resource.starts_with(prefix))
    }

    /// Whether a request for it is charged as something else.
    pub fn is_transformed(&self, resource: &str) -> bool {
        self.transformations.iter().any(|rule| rule.input == resource)
    }

    /// Whether it is what other requests are charged as, and so on no node.
    pub fn is_derived(&self, resource: &str) -> bool {
        self.transformations.iter().any(|rule| rule.outputs.contains_key(resource))
    }
}

fn product(left: Quantity, right: Quantity) -> Quantity {
    left.portion(right.max(Quantity::ZERO), Quantity::units(1), Quantity::MILLI)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn settings(version: &str, mut file: Value) -> SchedulerSettings {
        file["apiVersion"] = format!("config.kueue.x-k8s.io/{version}").into();
        let build = Build::of_queue_api(version == "v1beta2");
        SchedulerSettings::of_file(&serde_json::from_value(file).unwrap(), &build)
    }

    #[test]
    fn requests_are_excluded_first_and_then_transformed() {
        let resources = json!({"excludeResourcePrefixes": ["rdma/"], "transformations": [
            {"input": "x/mem", "multiplyBy": "x/gpu", "strategy": "Replace", "outputs": {"x/total": 1}},
            {"input": "x/gpu", "outputs": {"x/credits": 10}},
            {"input": "rdma/ib", "outputs": {"x/credits": 1}},
        ]});
        let amounts = |value| serde_json::from_value::<Amounts>(value).unwrap();

        let charged = settings("v1beta2", json!({"resources": resources}))
            .charge_for(amounts(json!({"x/gpu": 2, "x/mem": "1Gi", "rdma/ib": 1})));

        assert_eq!(charged, amounts(json!({"x/gpu": 2, "x/total": "2Gi", "x/credits": 20})));
    }

    #[test]
    fn a_section_counts_in_v1beta1_only_if_it_is_enabled() {
        let state = |version, section: Value| {
            let file = json!({"fairSharing": section, "waitForPodsReady": section});
            let settings = settings(version, file);
            (
                settings.has_fair_sharing(),
                settings.has_pods_ready_timeout,
                settings.blocks_admission,
            )
        };

        assert_eq!(state("v1beta1", json!({})), (false, Some(false), false));
        assert_eq!(state("v1beta1", json!({"enable": true})), (true, Some(true), true));
        assert_eq!(state("v1beta2", json!({})), (true, Some(true), false));
    }
}
