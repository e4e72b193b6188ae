//! How much has been read, for another thread to show.

use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Debug, Default)]
pub struct Progress(AtomicUsize);

impl Progress {
    pub(super) fn count_one(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn objects(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}
