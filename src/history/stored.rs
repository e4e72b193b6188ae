//! Reading and writing the records in a cluster.

use futures::{Stream, StreamExt, stream};
use kube::{
    Client,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::{json, value::RawValue};

use super::{
    period::Period,
    record::{KIND, Spec, day_of},
};
use crate::{
    api::{
        names::{EXPLAINER, STACK_NAME},
        stack::API_VERSION,
        status::{BudgetStatus, StackStatus},
    },
    client::requests::{CallError, Collection, call},
    k8s::meta::{Key, Resource, Unread},
};

const READS_AT_ONCE: usize = 4;

fn records() -> Collection {
    Collection::new(API_VERSION, "usagerecords")
}

/// The name of each record with its day, the earliest first.
pub async fn names(client: &Client) -> Result<Vec<(String, Period)>, CallError> {
    let mut names = Vec::new();
    // Otherwise the server may read every record from etcd, only to give their names.
    let all = Collection { from_cache: true, ..records().metadata_only() };
    all.list(client, |object| {
        let name = Key::of(object)?.name;
        names.extend(day_of(&name).map(|day| (name, day)));
        Ok(())
    })
    .await?;
    names.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(names)
}

pub async fn get(client: &Client, name: &str) -> Result<Option<Box<RawValue>>, CallError> {
    records().get(client, name).await
}

/// In the order of `names`. One that has just been deleted is nothing.
pub fn get_all(
    client: &Client,
    names: Vec<String>,
) -> impl Stream<Item = Result<(String, Option<Box<RawValue>>), CallError>> + use<> {
    let client = client.clone();
    let reads = stream::iter(names).map(move |name| {
        let client = client.clone();
        async move { get(&client, &name).await.map(|object| (name, object)) }
    });
    reads.buffered(READS_AT_ONCE)
}

/// It is refused unless the record still has this `version`, or without one does not exist.
pub async fn write(
    client: &Client,
    name: &str,
    version: Option<&str>,
    spec: &Spec,
) -> Result<(), CallError> {
    let field_manager = Some(EXPLAINER.to_owned());
    let request = match version {
        Some(version) => {
            let patch =
                Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": spec}));
            records().request().patch(
                name,
                &PatchParams { field_manager, ..PatchParams::default() },
                &patch,
            )?
        }
        None => {
            let record = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec});
            records().request().create(
                &PostParams { field_manager, dry_run: false },
                record.to_string().into_bytes(),
            )?
        }
    };
    call(client, request).await.map(drop)
}

pub async fn delete(client: &Client, name: &str) -> Result<(), CallError> {
    match call(client, records().request().delete(name, &DeleteParams::default())?).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// Those in the stack's status. Records need no stack, so there are none if it cannot be read.
pub async fn budgets(client: &Client) -> Vec<BudgetStatus> {
    let (stacks, mut budgets) =
        (Collection::new(API_VERSION, "datasciencestacks").named(STACK_NAME), Vec::new());
    let listed = stacks.list(client, |stack| {
        budgets.extend(
            serde_json::from_str::<Resource<Unread, StackStatus>>(stack.get())?
                .status
                .budgets()
                .cloned(),
        );
        Ok(())
    });
    if listed.await.is_ok() { budgets } else { Vec::new() }
}
