//! Reading a cluster once, for a command that does not stay to watch.

use std::time::SystemTime;

use futures::{StreamExt, stream};
use kube::Client;

use super::{
    Cluster,
    overlay::Overlay,
    questions::{Question, live::Batch},
    source::{Location, Source},
};
use crate::store::{self, Health};

const STACK_CRD: &str = "datasciencestacks.queue-steward.io";

/// A source that cannot be read is marked as failed, as it would be in the operator.
pub(crate) async fn read(client: &Client, overlay: &Overlay) -> Cluster {
    let mut cluster = Cluster { now: Some(SystemTime::now()), ..Cluster::default() };
    // Each source comes after those that say where it is.
    for &source in Source::ALL {
        // A user who may read all that the cluster serves is still forbidden a kind that it lacks.
        let location = match source {
            Source::Stack if cluster.crds.named(STACK_CRD).is_absent() => Location::Absent,
            _ => source.locate(&cluster),
        };
        let may_be_unserved = source.may_be_unserved() || overlay.has_crds();
        let kept = source.kept(&cluster);
        let table = cluster.table_mut(source);
        table.keep(kept);
        match location {
            Location::Unneeded => continue,
            Location::Absent => _ = table.set_health(Health::Absent),
            Location::At(collection, _) => {
                let listed = store::list(client, &collection, table).await;
                if may_be_unserved && listed.is_err_and(|error| error.is_not_found()) {
                    table.set_health(Health::Absent);
                }
            }
        }
        if let Err(problem) = overlay.lay_over(source, &mut cluster) {
            cluster.table_mut(source).set_health(Health::Failed(problem));
        }
    }
    cluster
}

pub async fn answer(client: &Client, cluster: &mut Cluster, questions: Vec<Question>) {
    let batches = Batch::group(questions)
        .into_iter()
        .map(|batch| batch.answer(client, client.default_namespace()));
    let mut answers = stream::iter(batches).buffer_unordered(8);
    while let Some(answered) = answers.next().await {
        cluster.answers.extend(answered);
    }
}
