//! Which kinds the server has, and where. One broken API group spoils only itself.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList,
};
use kube::Client;

use super::requests::{CallError, Collection, api_group, api_groups, api_resources};
use crate::k8s::names::group_of;

pub const AT_ONCE: usize = 8;

#[derive(Clone, Debug)]
pub struct Served {
    pub api_version: String,
    pub resource: APIResource,
}

impl Served {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn kind(&self) -> &str {
        &self.resource.kind
    }

    pub fn is_namespaced(&self) -> bool {
        self.resource.namespaced
    }

    pub fn collection(&self, namespace: Option<&str>) -> Collection {
        let scope = namespace.filter(|_| self.is_namespaced());
        Collection::new(&self.api_version, &self.resource.name).within(scope)
    }
}

pub struct Directory {
    client: Client,
    /// In the server's order, each with its preferred version first.
    groups: Vec<(String, Vec<String>)>,
    opened: HashMap<String, Result<Vec<Served>, String>>,
}

impl Directory {
    pub async fn new(client: &Client) -> Result<Self, CallError> {
        let listed = api_groups::<APIGroupList>(client).await?.groups.into_iter();
        let listed = listed.map(|group| (group.name.clone(), versions(group)));
        let groups = [(String::new(), vec!["v1".to_owned()])].into_iter().chain(listed).collect();
        Ok(Self { client: client.clone(), groups, opened: HashMap::new() })
    }

    pub async fn open(&mut self, wanted: impl Fn(&str) -> bool) {
        let groups =
            self.groups.iter().filter(|(name, _)| wanted(name) && !self.opened.contains_key(name));
        let reads = groups.map(|(name, versions)| async {
            (name.clone(), kinds(&self.client, versions).await.map_err(|error| error.to_string()))
        });
        let read: Vec<_> = stream::iter(reads).buffered(AT_ONCE).collect().await;
        self.opened.extend(read);
    }

    /// Nothing if the kind is not served. Its group must have been opened.
    pub fn find(&self, group: &str, kind: &str) -> Result<Option<Served>, String> {
        match self.opened.get(group) {
            Some(Ok(kinds)) => Ok(kinds.iter().find(|served| served.kind() == kind).cloned()),
            Some(Err(problem)) => Err(problem.clone()),
            None => Ok(None),
        }
    }

    /// The kinds of the groups opened so far, in the server's order.
    pub fn kinds(&self) -> impl Iterator<Item = &Served> {
        self.groups.iter().filter_map(|(name, _)| self.opened.get(name)?.as_ref().ok()).flatten()
    }
}

/// A kind in the first version of its group that has it, or nothing if it is not served.
pub async fn locate(client: &Client, group: &str, kind: &str) -> Result<Option<Served>, CallError> {
    let versions = api_group(client, group).await?.map(versions).unwrap_or_default();
    Ok(kinds(client, &versions).await?.into_iter().find(|served| served.kind() == kind))
}

/// The preferred one first.
fn versions(APIGroup { mut versions, preferred_version, .. }: APIGroup) -> Vec<String> {
    versions.sort_by_key(|version| Some(version) != preferred_version.as_ref());
    versions.into_iter().map(|version| version.group_version).collect()
}

/// A group's kinds need not share a version: Notebook is v1 and MPIJob v2beta1.
pub async fn kinds(client: &Client, versions: &[String]) -> Result<Vec<Served>, CallError> {
    let mut kinds = Vec::new();
    for version in versions {
        let list: Option<APIResourceList> = api_resources(client, version).await?;
        let resources = list.into_iter().flat_map(|list| list.resources);
        let resources = resources.filter(|resource| !resource.name.contains('/'));
        kinds.extend(resources.map(|resource| Served { api_version: version.clone(), resource }));
    }
    Ok(kinds)
}
