//! Answers that thousands of like Workloads would otherwise each work out.

use std::{cell::RefCell, hash::Hash};

use foldhash::HashMap;

/// A key must hold everything that its value depends on.
pub struct Memo<Key, Value>(RefCell<HashMap<Key, Value>>);

impl<Key, Value> Default for Memo<Key, Value> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<Key: Hash + Eq + Clone, Value: Clone> Memo<Key, Value> {
    pub fn get_or(&self, key: &Key, compute: impl FnOnce() -> Value) -> Value {
        let known = self.0.borrow().get(key).cloned();
        known.unwrap_or_else(|| {
            let value = compute();
            self.0.borrow_mut().insert(key.clone(), value.clone());
            value
        })
    }
}
