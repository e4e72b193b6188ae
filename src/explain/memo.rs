//! Answers that thousands of like workloads would otherwise each work out.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

pub struct Memo<T>(Mutex<HashMap<String, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    /// `key` must spell out everything that `compute` depends on.
    pub fn get_or(&self, key: &str, compute: impl FnOnce() -> T) -> T {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known().get(key).cloned();
        found.unwrap_or_else(|| {
            let value = compute();
            known().insert(key.to_owned(), value.clone());
            value
        })
    }
}
