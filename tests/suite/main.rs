//! Behaviour, through the real binary and against a real kube-apiserver and etcd.

// The demo and the benchmark use parts of it that no test does.
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

mod access;
mod adoption;
mod advice;
mod agreement;
mod capacity;
mod cases;
mod devices;
mod explain;
mod faults;
mod history;
mod imports;
mod legacy;
mod organisation;
mod ownership;
mod pipeline;
mod plain_kueue;
mod plan_files;
mod planner;
mod quantities;
mod queues;
mod reported_plans;
mod running_work;
mod shipping;
mod stack_crd;
mod stored;
mod teams;
mod upgrades;
mod webhooks;
