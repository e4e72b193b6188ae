//! A report from a cluster's records, or from exported ones.

use std::{collections::BTreeMap, path::PathBuf, pin::pin};

use futures::TryStreamExt;
use kube::Client;

use super::{
    Report,
    sums::{Extent, Request, Sums},
};
use crate::{
    api::status::StackStatus,
    client::{files, requests::CallError},
    history::{
        period::{self, Period},
        record::{KIND, day_of},
        stored,
    },
    k8s::meta::{Resource, Unread},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the records: {0}")]
    Unread(#[from] CallError),
    #[error(
        "the cluster has no records: their CRD, usagerecords.queue-steward.io, comes with the explainer"
    )]
    NotInstalled,
    #[error(transparent)]
    Files(#[from] files::Error),
    #[error("{0}")]
    Nothing(String),
}

fn extent(days: impl Iterator<Item = Period>, now: Option<u64>) -> Extent {
    Extent {
        days: days.reduce(|all, day| Period {
            from: all.from.min(day.from),
            until: all.until.max(day.until),
        }),
        now,
    }
}

pub async fn live(client: &Client, request: Request) -> Result<Report, Error> {
    let (names, budgets) = tokio::join!(stored::names(client), stored::budgets(client));
    let names = names
        .map_err(|error| if error.is_not_found() { Error::NotInstalled } else { error.into() })?;
    let extent = extent(names.iter().map(|(_, day)| *day), Some(period::now()));
    let wanted = names.into_iter().filter(|(_, day)| request.period.contains(day.from));
    let mut records = pin!(stored::get_all(client, wanted.map(|(name, _)| name).collect()));
    let mut sums = Sums::new(request);
    while let Some((name, object)) = records.try_next().await? {
        // On another thread, so that the next reads go on meanwhile, and so do the explainer's webhooks.
        let adding = tokio::task::spawn_blocking(move || {
            object.iter().for_each(|object| sums.add(&name, object));
            sums
        });
        sums = adding.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    }
    sums.finish(extent, budgets).map_err(Error::Nothing)
}

/// Of two records with one name, the later counts.
pub fn from_files(inputs: &[PathBuf], request: Request) -> Result<Report, Error> {
    let (mut days, mut records, mut budgets) = (Vec::new(), BTreeMap::new(), Vec::new());
    files::read(inputs, |document| {
        match (document.group(), document.kind) {
            ("queue-steward.io", KIND) => {
                let day = day_of(document.name);
                days.extend(day);
                // One whose name is no day is reported as damaged.
                if day.is_none_or(|day| request.period.contains(day.from)) {
                    records.insert(document.name.to_owned(), document.json.to_owned());
                }
            }
            ("queue-steward.io", "DataScienceStack") => {
                budgets = document
                    .parse::<Resource<Unread, StackStatus>>()?
                    .status
                    .budgets()
                    .cloned()
                    .collect();
            }
            _ => {}
        }
        Ok(())
    })?;
    let mut sums = Sums::new(request);
    records.iter().for_each(|(name, object)| sums.add(name, object));
    sums.finish(extent(days.into_iter(), None), budgets).map_err(Error::Nothing)
}
