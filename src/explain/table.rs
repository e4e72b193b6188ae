//! The objects of one kind, and how far "it is not here" means "it does not exist".

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::k8s::json::parse_object;

#[derive(Debug)]
pub enum Lookup<'a, T> {
    Found(&'a T),
    Absent,
    Unknown,
}

impl<'a, T> Lookup<'a, T> {
    pub fn found(self) -> Option<&'a T> {
        match self {
            Self::Found(object) => Some(object),
            Self::Absent | Self::Unknown => None,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

/// The namespaces in which every object of a kind was read.
#[derive(Debug, Default)]
pub struct Coverage {
    everywhere: bool,
    namespaces: BTreeSet<String>,
}

impl Coverage {
    /// `None` is all of them.
    pub fn add(&mut self, namespace: Option<&str>) {
        match namespace {
            Some(name) if self.includes(name) => {}
            Some(name) => drop(self.namespaces.insert(name.to_owned())),
            None => self.everywhere = true,
        }
    }

    pub fn includes(&self, namespace: &str) -> bool {
        self.everywhere || self.namespaces.contains(namespace)
    }

    pub fn is_total(&self) -> bool {
        self.everywhere
    }
}

/// By namespace and name. Cluster-scoped objects are in namespace `""`.
#[derive(Debug)]
pub struct Table<T> {
    /// `None` is an object that was asked for by name and does not exist.
    objects: BTreeMap<String, BTreeMap<String, Option<Box<T>>>>,
    /// All of them were read, in the namespaces that are being explained.
    pub complete: bool,
    pub(super) coverage: Coverage,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), complete: false, coverage: Coverage::default() }
    }
}

impl<T> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Lookup<'_, T> {
        match self.objects.get(namespace).and_then(|objects| objects.get(name)) {
            Some(Some(object)) => Lookup::Found(object),
            None if !self.coverage.includes(namespace) => Lookup::Unknown,
            _ => Lookup::Absent,
        }
    }

    pub fn named(&self, name: &str) -> Lookup<'_, T> {
        self.get("", name)
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = (&str, &T)> + use<'_, T> {
        let objects = self.objects.get(namespace).into_iter().flatten();
        objects.filter_map(|(name, object)| Some((name.as_str(), object.as_deref()?)))
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.objects.values().flat_map(BTreeMap::values).filter_map(Option::as_deref)
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &str> {
        let filled = self.objects.iter().filter(|(_, named)| named.values().any(Option::is_some));
        filled.map(|(namespace, _)| namespace.as_str())
    }

    pub(super) fn put(&mut self, namespace: &str, name: &str, object: Option<T>) {
        let named = self.objects.entry(namespace.to_owned()).or_default();
        named.insert(name.to_owned(), object.map(Box::new));
    }
}

/// A table, whatever it holds.
pub trait Store {
    fn add(&mut self, namespace: &str, name: &str, json: &RawValue) -> Result<(), String>;
    fn mark_absent(&mut self, namespace: &str, name: &str);
    /// Every object of one namespace has been added, or of all.
    fn mark_listed(&mut self, namespace: Option<&str>);

    fn mark_complete(&mut self) {
        self.mark_listed(None);
    }
}

impl<T: DeserializeOwned> Store for Table<T> {
    fn add(&mut self, namespace: &str, name: &str, json: &RawValue) -> Result<(), String> {
        self.put(namespace, name, Some(parse_object(json)?));
        Ok(())
    }

    fn mark_absent(&mut self, namespace: &str, name: &str) {
        self.put(namespace, name, None);
    }

    fn mark_listed(&mut self, namespace: Option<&str>) {
        self.complete = true;
        self.coverage.add(namespace);
    }
}
