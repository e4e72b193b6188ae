//! Kueue's two kinds of fair sharing: whether each can be had, and the settings that turn it on.

use serde_json::{Value, json};

use super::{
    capabilities::Support,
    context::Context,
    report::{Report, Topic, Verdict, why},
};
use crate::{
    cluster::facts::{ownership::FieldOwner, queues::ClusterQueue},
    k8s::release::Release,
    kueue::{
        capabilities::Feature,
        config::{Setting, SettingValue},
        scheduler_settings::SchedulerSettings,
    },
    text::some_of,
};

pub const USAGE_BASED: &str = "UsageBasedAdmissionFairSharing";
/// The first kueue-operator whose `Kueue` resource has `admissionFairSharing`.
const WITHIN_TEAMS_SINCE: Release = Release::new(1, 4);
/// Long enough that a sweep still counts after its first jobs have ended.
const HALF_LIFE_HOURS: i64 = 6;
/// Kueue gives every resource the weight 1, so one GiB of memory would outweigh a billion GPUs.
/// With these, a GPU counts as twenty cores.
const RESOURCE_WEIGHTS: [(&str, f64); 6] = [
    ("cpu", 0.05),
    ("ephemeral-storage", 0.0),
    ("hugepages-1Gi", 0.0),
    ("hugepages-2Mi", 0.0),
    ("memory", 0.0),
    ("pods", 0.0),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FairSharing {
    BetweenTeams,
    WithinTeams,
}

impl FairSharing {
    /// Those that the stack asks for.
    pub fn asked(context: &Context<'_>) -> impl Iterator<Item = Self> {
        let sharing = context.asked.sharing.as_ref().filter(|_| context.asked.auto_create_queues);
        let asked = sharing.and_then(|sharing| sharing.fair_sharing).into_iter();
        let all = asked.flat_map(|asked| {
            [(Self::BetweenTeams, asked.between_teams), (Self::WithinTeams, asked.within_teams)]
        });
        all.filter(|(_, is_on)| *is_on == Some(true)).map(|(kind, _)| kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::BetweenTeams => "betweenTeams",
            Self::WithinTeams => "withinTeams",
        }
    }

    pub fn support(self, context: &Context<'_>) -> Support {
        let (capabilities, what) = (&context.capabilities, format!("fairSharing.{}", self.name()));
        match self {
            Self::BetweenTeams => {
                match capabilities.feature(&what, Feature::FAIR_RECLAIM_WITHIN_NOMINAL) {
                    Support::No(mut why) => {
                        why.message += ". Without that, a team that borrows anything may be unable to take back its own quota";
                        Support::No(why)
                    }
                    other => other,
                }
            }
            Self::WithinTeams if capabilities.plain().is_some() => {
                capabilities.feature(&what, Feature::ADMISSION_FAIR_SHARING)
            }
            Self::WithinTeams => capabilities
                .release(&what, WITHIN_TEAMS_SINCE)
                .and(capabilities.schema(&what, "spec.config.admissionFairSharing", None)),
        }
    }

    /// Whether our queues are to have their part of it, which does nothing by itself.
    pub fn is_for_queues(self, context: &Context<'_>) -> bool {
        Self::asked(context).any(|kind| kind == self) && !self.support(context).is_no()
    }

    pub fn is_on(self, settings: &SchedulerSettings) -> bool {
        match self {
            Self::BetweenTeams => settings.has_fair_sharing(),
            Self::WithinTeams => settings.has_admission_fair_sharing,
        }
    }

    /// Whether a queue of ours has yet to get its part. Kueue reads `admissionScope` only when it
    /// starts, and without their weights it would preempt teams down to equal parts.
    pub fn awaits_queues(self, context: &Context<'_>) -> bool {
        let lacks_its_part = |queue: &ClusterQueue| match self {
            Self::BetweenTeams => queue.policies.weight.owner == FieldOwner::Nobody,
            Self::WithinTeams => queue.policies.admission_mode.owner == FieldOwner::Nobody,
        };
        let queues = &context.cluster.cluster_queues;
        let mut staying = queues.all().filter(|queue| !queue.terminating).map(|queue| &queue.fact);
        // A preview shows only the last step.
        context.cluster.operator.is_some()
            && context.is_managed()
            && (!queues.is_known()
                || staying.any(|queue| queue.is_kept_by_us() && lacks_its_part(queue)))
    }

    /// In the `Kueue` resource. The first turns it on.
    pub fn settings(self) -> Vec<Setting> {
        let setting = |path: &str, value| Setting { path: path.to_owned(), value };
        let text = |text: &str| SettingValue::Text(text.to_owned());
        if self == Self::BetweenTeams {
            return vec![setting("preemption.preemptionPolicy", text("FairSharing"))];
        }
        let weights = RESOURCE_WEIGHTS.map(|(name, weight)| {
            let entry =
                [("name".to_owned(), name.to_owned()), ("weight".to_owned(), weight.to_string())];
            setting(
                "admissionFairSharing.custom.resourceWeights",
                SettingValue::Entry(entry.into()),
            )
        });
        let half_life = SettingValue::Number(HALF_LIFE_HOURS * 3600);
        let first = [
            setting("admissionFairSharing.configuration", text("Custom")),
            setting("admissionFairSharing.custom.usageHalfLifeTimeSeconds", half_life),
        ];
        first.into_iter().chain(weights).collect()
    }

    /// The same as a section of Kueue's configuration file, with its name.
    pub fn section(self, is_v1beta1: bool) -> (&'static str, Value) {
        match self {
            Self::BetweenTeams if is_v1beta1 => ("fairSharing", json!({"enable": true})),
            Self::BetweenTeams => {
                let strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
                ("fairSharing", json!({"preemptionStrategies": strategies}))
            }
            Self::WithinTeams => (
                "admissionFairSharing",
                json!({
                    "usageHalfLifeTime": format!("{HALF_LIFE_HOURS}h"),
                    "usageSamplingInterval": "5m",
                    "resourceWeights": Value::from_iter(RESOURCE_WEIGHTS),
                }),
            ),
        }
    }

    /// The decision, once it is in force.
    pub fn enabled(self) -> Verdict {
        Verdict::enabled(match self {
            Self::BetweenTeams => {
                why!(Requested, "busy teams split idle hardware in proportion to their shares")
            }
            Self::WithinTeams => {
                why!(Requested, "in each queue, a namespace that has used little goes first")
            }
        })
    }

    /// Adds the decision, which names the queues of other people that the setting reaches too.
    pub fn report(self, context: &Context<'_>, verdict: Verdict, report: &mut Report) {
        let is_reached = |queue: &ClusterQueue| match self {
            Self::BetweenTeams => !queue.policies.cohort.value.is_empty(),
            Self::WithinTeams => *queue.policies.admission_mode.value == USAGE_BASED,
        };
        let queues = context.cluster.cluster_queues.iter();
        let others =
            queues.filter(|(_, queue)| !queue.fact.is_kept_by_us() && is_reached(&queue.fact));
        let names = some_of(others.map(|(key, _)| key), 8);
        let also = (!names.is_empty() && !self.support(context).is_no()).then(|| {
            format!("it is a setting of the whole cluster, and applies to these ClusterQueues too: {names}")
        });
        report.add(Topic::Sharing, self.name(), verdict.and(also).blocking());
    }
}
