//! Which kinds a Kueue configuration queues.
