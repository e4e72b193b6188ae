//! What the rules would have liked to know. The costly kinds are read only when one of them asks.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    /// Every namespace's Workloads and LocalQueues, which hold the quota and make up the line.
    AllWorkloads,
    /// Their labels, which say whose Workloads a queue sets aside.
    AllNamespaces,
    /// Nodes, with their DaemonSets.
    Nodes,
    /// The objects from which autoscalers make nodes.
    NodeGroups,
    ResourceSlices,
    /// The PersistentVolumes, which say in which zone a claim is.
    Volumes,
    /// Every namespace's Deployments and StatefulSets, whose pods may keep nodes for good.
    AllServers,
    /// Every namespace's pods and device claims, which take the room on nodes.
    AllPods,
    /// The jobs and pods of a namespace whose admitted work may not be running.
    Namespace(String),
    /// The volume claims and service accounts of a namespace whose pending work names some.
    PodNeeds(String),
    /// Kueue's own order of one LocalQueue's Workloads.
    Positions {
        namespace: String,
        queue: String,
    },
}
