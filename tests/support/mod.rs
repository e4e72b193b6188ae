//! A real kube-apiserver and etcd on loopback, for the tests, the demo and the benchmark.

pub mod audit;
pub mod control_plane;
pub mod crds;
pub mod explainer;
pub mod fleet;
pub mod install;
pub mod notebooks;
pub mod objects;
pub mod operator;
pub mod plain_kueue;
pub mod process;
pub mod proxy;
pub mod random;
pub mod records;
pub mod requests;
pub mod rig;
pub mod steward;
pub mod volumes;
pub mod wait;
