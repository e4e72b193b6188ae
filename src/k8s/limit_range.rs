//! LimitRanges: the defaults that they add to a pod, and the pods that they refuse.

use serde::Deserialize;

use super::{
    meta::{Amounts, Resource},
    pod::{PodSpec, Requirements},
    quantity::Quantity,
};

pub type LimitRange = Resource<LimitRangeSpec>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRangeSpec {
    limits: Vec<Limit>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    default: Amounts,
    default_request: Amounts,
    max: Amounts,
    min: Amounts,
    max_limit_request_ratio: Amounts,
}

impl LimitRange {
    fn limits(&self, r#type: &str) -> impl Iterator<Item = &Limit> {
        self.spec.limits.iter().filter(move |limit| limit.r#type == r#type)
    }

    /// What it gives a container that says nothing.
    pub fn defaults(&self) -> Requirements {
        let mut defaults = Requirements::default();
        for limit in self.limits("Container") {
            defaults.requests.extend(limit.default_request.clone());
            defaults.limits.extend(limit.default.clone());
        }
        defaults
    }

    /// The first `min` or `max` that the pod breaks, as Kueue judges it.
    pub(crate) fn broken_bound(&self, spec: &PodSpec, defaults: &Requirements) -> Option<String> {
        let of_containers = self.limits("Container").find_map(|limit| {
            spec.all_containers().find_map(|container| {
                let Requirements { requests, limits } = container.resources.defaulted(defaults);
                let broken = limit.broken_by(&requests).or_else(|| limit.broken_by(&limits))?;
                Some(format!("container {} {broken} for a container", container.name))
            })
        });
        of_containers.or_else(|| {
            let broken = self
                .limits("Pod")
                .find_map(|limit| limit.broken_by(&spec.requests(defaults, None)))?;
            Some(format!("each pod {broken} for a pod"))
        })
    }

    /// The first `maxLimitRequestRatio` that a container breaks. Only the API server checks it.
    pub(crate) fn broken_ratio(&self, spec: &PodSpec, defaults: &Requirements) -> Option<String> {
        let mut ratios = self.limits("Container").flat_map(|limit| &limit.max_limit_request_ratio);
        ratios.find_map(|(resource, ratio)| {
            spec.all_containers().find_map(|container| {
                let Requirements { requests, limits } = container.resources.defaulted(defaults);
                let within = (requests.get(resource).zip(limits.get(resource)))
                    .is_some_and(|(request, limit)| limit.as_f64() <= request.as_f64() * ratio.as_f64());
                (!within).then(|| {
                    format!(
                        "container {} needs a {resource} limit of at most {ratio} times its request",
                        container.name
                    )
                })
            })
        })
    }
}

impl Limit {
    fn broken_by(&self, amounts: &Amounts) -> Option<String> {
        amounts.iter().find_map(|(resource, amount)| {
            let bound = |bounds: &Amounts| -> Option<Quantity> { bounds.get(resource).copied() };
            let above = bound(&self.max).filter(|max| amount > max).map(|max| ("maximum", max));
            let below = bound(&self.min).filter(|min| amount < min).map(|min| ("minimum", min));
            let (which, bound) = above.or(below)?;
            Some(format!("asks for {amount} {resource}, and the {which} is {bound}"))
        })
    }
}
