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
    let all: [(_, _, _, &[_], _); _] = [
        (trainer, "trainer", "TrainerReady", &[TrainJob], Some(JOBSET_OPERATOR)),
        (trainingoperator, "trainingoperator", "TrainingOperatorReady", &[PyTorchJob], None),
        (ray, "ray", "RayReady", &[RayJob, RayCluster], None),
        (workbenches, "workbenches", "WorkbenchesReady", &[StatefulSet, Pod], None),
        (kserve, "kserve", "KserveReady", &[Deployment, Pod], None),
        (sparkoperator, "sparkoperator", "SparkOperatorReady", &[SparkApplication], None),
    ];
    let needs =
        all.into_iter().filter_map(|(asked, component, condition, frameworks, operator)| {
            let managed = asked.as_ref()?.management_state == ManagementState::Managed;
            managed.then_some(Need { component, condition, frameworks, operator })
        });
    needs.collect()
}
