//! Whether a job can count on our `default` LocalQueue, though it may not be there at this moment.

use kube::Client;

use super::{
    cache::{GetError, in_time},
    kueue::{Installation, Kueue},
    routing::{AskedQueue, Routing},
};
use crate::{
    api::names::{MANAGED_BY_LABEL, STEWARD},
    cluster::questions::{Answer, Question, could_be_on, live::Batch},
    k8s::meta::Key,
    kueue::{framework::Framework, names::CATCH_ALL_QUEUE},
};

pub struct DefaultQueue<'a> {
    pub client: &'a Client,
    pub kueue: &'a Kueue,
    pub routing: &'a Routing,
}

impl DefaultQueue<'_> {
    pub async fn asked(&self, namespace: &str) -> Option<AskedQueue> {
        self.routing.asked_queue(self.kueue, namespace, CATCH_ALL_QUEUE).await
    }

    /// Whether the stack asks for it, and it is assured.
    pub async fn is_coming(&self, namespace: &str) -> bool {
        let Some(asked) = self.asked(namespace).await else { return false };
        let (installation, managed) = self.kueue.for_namespace(namespace).await;
        managed == Some(true)
            && self.is_assured(namespace, &asked, &installation).await == Some(true)
    }

    /// Whether the LocalQueue exists, or nothing keeps the planner from making it.
    pub async fn is_assured(
        &self,
        namespace: &str,
        asked: &AskedQueue,
        installation: &Installation,
    ) -> Option<bool> {
        let (queues, key) = (&self.kueue.local_queues, Key::new(namespace, CATCH_ALL_QUEUE));
        match queues.get(Some(namespace), CATCH_ALL_QUEUE).await {
            // Kueue's cache may not have it yet.
            Ok(_) => return Some(true),
            // A namespace changes team by having its LocalQueue deleted and made again.
            Err(GetError::NotFound) if queues.was_just_deleted(&key) => return Some(true),
            Err(GetError::NotFound) => {}
            Err(GetError::KindNotServed | GetError::Failed(_)) => return None,
        }
        if asked.stack.objects_to(namespace, CATCH_ALL_QUEUE) {
            return Some(false);
        }
        let ours = format!("{MANAGED_BY_LABEL}={STEWARD}");
        let (destination, ours, unqueued) = tokio::join!(
            self.routing.destination(asked),
            queues.names_in(namespace, Some(&ours)),
            self.ask(Question::UnqueuedServers { namespace: namespace.to_owned() }),
        );
        // The planner makes none without a ClusterQueue, nor beside one of ours with an older name.
        if destination.is_err() || ours.ok()?.iter().any(|name| name != CATCH_ALL_QUEUE) {
            return Some(false);
        }
        let Answer::Objects(unqueued) = unqueued? else { return None };
        let is_plain = matches!(installation, Installation::Plain(_));
        let frameworks = Framework::ALL.iter().filter(|&&framework| {
            could_be_on(framework, installation.spec(), is_plain, &asked.stack.disabled)
        });
        let kinds: Vec<&str> = frameworks.map(|framework| framework.row().kind).collect();
        if !unqueued.within(None).any(|running| kinds.contains(&running.kind.as_str())) {
            return Some(true);
        }
        let in_use = self.ask(Question::ReservedThrough { queue: key }).await?;
        Some(matches!(in_use, Answer::Objects(workloads) if !workloads.is_empty()))
    }

    /// The planner's own question, because a replica on standby has no plan to go by.
    async fn ask(&self, question: Question) -> Option<Answer> {
        let answers = in_time(async { Ok(Batch(vec![question]).answer(self.client, "").await) });
        answers.await.ok()?.pop().map(|(_, answer)| answer)
    }
}
