//! Who used the GPUs.

use queue_steward::history::period::{self, DAY, Period};

use crate::{
    show,
    support::{
        control_plane::ControlPlane,
        records::{Organisation, days_ago},
    },
};

const DAYS: u64 = 28;

/// Returns the command that it ran.
pub async fn show(plane: &ControlPlane) -> String {
    show::step(
        "Four weeks are reported. Today's record is the explainer's, and the others are made up",
    );
    let organisation = Organisation {
        teams: ["vision", "speech", "default"].map(str::to_owned).into(),
        flavors: ["nvidia-a100", "nvidia-h100"].map(str::to_owned).into(),
        namespaces: 6,
        busy: 6,
    };
    let first = days_ago(DAYS);
    let today = plane.recorded_through(0).await / DAY;
    for day in first / DAY..today {
        plane
            .apply(
                &organisation
                    .record(Period { from: day * DAY, until: (day + 1) * DAY }, day - first / DAY),
            )
            .await;
    }
    let command = format!("report --from {}", period::date(first));
    show::command(plane, &command);
    command
}
