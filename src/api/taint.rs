//! Taints, and the scheduler's rule for tolerating them.
