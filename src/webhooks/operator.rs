//! The operator's webhooks, and the caches that they share.

use kube::Client;

use super::{
    default_queue::DefaultQueue,
    kueue::Kueue,
    label,
    notebook::MutateNotebook,
    queue,
    review::{Request, Verdict},
    routing::Routing,
    run_time,
    server::Hooks,
    steering::SteerWorkload,
};
use crate::api::names::STEWARD;

pub struct OperatorHooks {
    client: Client,
    notebook: MutateNotebook,
    steering: SteerWorkload,
    kueue: Kueue,
    routing: Routing,
}

#[derive(Clone, Copy)]
pub enum Hook {
    LabelJob,
    LimitRunTime,
    KeepRunTime,
    SteerWorkload,
    MutateNotebook,
    WarnQueue,
}

impl OperatorHooks {
    pub fn new(client: Client) -> Self {
        Self {
            notebook: MutateNotebook::new(client.clone()),
            steering: SteerWorkload::new(client.clone()),
            kueue: Kueue::new(client.clone()),
            routing: Routing::new(client.clone()),
            client,
        }
    }
}

impl Hooks for OperatorHooks {
    type Hook = Hook;
    const ALL: &[(&str, Hook)] = &[
        ("label-job", Hook::LabelJob),
        ("limit-run-time", Hook::LimitRunTime),
        ("keep-run-time", Hook::KeepRunTime),
        ("steer-workload", Hook::SteerWorkload),
        ("mutate-notebook", Hook::MutateNotebook),
        ("warn-queue", Hook::WarnQueue),
    ];
    const CONFIGURATIONS: &[(&str, &str)] = &[
        ("mutatingwebhookconfigurations", "00-queue-steward"),
        ("mutatingwebhookconfigurations", STEWARD),
        ("validatingwebhookconfigurations", STEWARD),
    ];

    async fn review(&self, hook: Hook, request: &Request<'_>) -> Verdict {
        let Self { client, kueue, routing, .. } = self;
        let default_queue = DefaultQueue { client, kueue, routing };
        match hook {
            // These read little but the metadata.
            Hook::LabelJob => label::review(request, &default_queue).await,
            Hook::LimitRunTime => run_time::limit(request, kueue, routing).await,
            Hook::KeepRunTime => run_time::keep(request),
            _ if request.is_too_intricate() => Verdict::unchanged([
                "This object has too many fields for queue-steward, which left it alone."
                    .to_owned(),
            ]),
            Hook::SteerWorkload => self.steering.review(request, kueue, routing).await,
            Hook::MutateNotebook => self.notebook.review(request, kueue).await,
            Hook::WarnQueue => queue::review(request, kueue, &default_queue).await,
        }
    }

    async fn keep_in_sync(&self) -> ! {
        tokio::select! {
            never = self.notebook.keep_in_sync() => never,
            never = self.steering.keep_in_sync() => never,
            never = self.routing.keep_in_sync() => never,
            never = self.kueue.keep_in_sync() => never,
        }
    }
}
