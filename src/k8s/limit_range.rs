//! LimitRanges: the defaults that they add to a pod, and the pods that they refuse.

use serde::Deserialize;

use super::{
    meta::{Amounts, Resource},
    pod::{Container, PodSpec, Requirements},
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

/// A bound of a LimitRange that a pod breaks.
#[derive(Clone, Debug)]
pub struct BrokenBound<'a> {
    /// Nothing for a bound on the whole pod.
    pub container: Option<&'a str>,
    pub resource: String,
    pub bound: Bound,
}

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Maximum {
        asked: Quantity,
        allowed: Quantity,
    },
    Minimum {
        asked: Quantity,
        allowed: Quantity,
    },
    /// Of a limit to its request.
    Ratio(Quantity),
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
    pub(crate) fn broken_bound<'a>(
        &self,
        spec: &'a PodSpec,
        defaults: &Requirements,
    ) -> Option<BrokenBound<'a>> {
        let of_containers = self.limits("Container").find_map(|limit| {
            spec.all_containers().find_map(|container| {
                let Requirements { requests, limits } = container.resources.defaulted(defaults);
                let broken = limit.broken_by(&requests).or_else(|| limit.broken_by(&limits))?;
                Some(BrokenBound { container: Some(&container.name), ..broken })
            })
        });
        of_containers.or_else(|| {
            self.limits("Pod").find_map(|limit| limit.broken_by(&spec.requests(defaults, None)))
        })
    }

    /// The first `maxLimitRequestRatio` that a container breaks. Only the API server checks it.
    pub(crate) fn broken_ratio<'a>(
        &self,
        spec: &'a PodSpec,
        defaults: &Requirements,
    ) -> Option<BrokenBound<'a>> {
        let mut ratios = self.limits("Container").flat_map(|limit| &limit.max_limit_request_ratio);
        ratios.find_map(|(resource, &ratio)| {
            let breaks = |container: &&Container| {
                let Requirements { requests, limits } = container.resources.defaulted(defaults);
                let stated = requests.get(resource).zip(limits.get(resource));
                stated.is_none_or(|(request, limit)| {
                    limit.as_f64() > request.as_f64() * ratio.as_f64()
                })
            };
            let container = Some(spec.all_containers().find(breaks)?.name.as_str());
            Some(BrokenBound { container, resource: resource.clone(), bound: Bound::Ratio(ratio) })
        })
    }
}

impl Limit {
    fn broken_by(&self, amounts: &Amounts) -> Option<BrokenBound<'static>> {
        amounts.iter().find_map(|(resource, &asked)| {
            let bound = match (self.max.get(resource), self.min.get(resource)) {
                (Some(&allowed), _) if asked > allowed => Bound::Maximum { asked, allowed },
                (_, Some(&allowed)) if asked < allowed => Bound::Minimum { asked, allowed },
                _ => return None,
            };
            Some(BrokenBound { container: None, resource: resource.clone(), bound })
        })
    }
}
