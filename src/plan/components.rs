//! What each component of the stack needs from Kueue.

use crate::{
    api::{
        names::JOBSET_OPERATOR,
        stack::{Components, ManagementState},
    },
    kueue::framework::Framework::{self, *},
};

#[derive(Debug)]
pub struct Need {
    pub component: &'static str,
    pub condition: &'static str,
    pub frameworks: &'static [Framework],
    pub operator: Option<&'static str>,
}

/// The needs of the components that are `Managed`.
pub fn needs(components: &Components) -> Vec<Need> {
    let Components { kueue: _, trainer, trainingoperator, ray, workbenches, kserve, sparkoperator } =
        components;
    let need = |component, condition, frameworks, operator| Need {
        component,
        condition,
        frameworks,
        operator,
    };
    let all = [
        (trainer, need("trainer", "TrainerReady", &[TrainJob], Some(JOBSET_OPERATOR))),
        (trainingoperator, need("trainingoperator", "TrainingOperatorReady", &[PyTorchJob], None)),
        (ray, need("ray", "RayReady", &[RayJob, RayCluster], None)),
        (workbenches, need("workbenches", "WorkbenchesReady", &[StatefulSet, Pod], None)),
        (kserve, need("kserve", "KserveReady", &[Deployment, Pod], None)),
        (sparkoperator, need("sparkoperator", "SparkOperatorReady", &[SparkApplication], None)),
    ];
    let managed = all.into_iter().filter(|(component, _)| {
        component
            .as_ref()
            .is_some_and(|component| component.management_state == ManagementState::Managed)
    });
    managed.map(|(_, need)| need).collect()
}
