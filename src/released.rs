//! The paths and names that release 0.1.0 had for what has since moved. Programs still use them.

use crate::{
    cluster::questions::{Answer, Question, live::Batch},
    kueue::framework::Framework,
};

pub mod api {
    pub use crate::{
        client::yaml,
        k8s::{json::or_default, managed_fields as fields, quantity, release, schema},
        kueue::{config as kueue, framework, mapping},
        quota::accelerator,
        text,
    };

    pub mod queue {
        pub use crate::{
            api::names::DEFAULT_FLAVOR,
            k8s::taint::Toleration,
            kueue::{
                queues::{QueueApi, managed_namespaces},
                resource_groups::*,
            },
        };
    }
}

pub mod names {
    pub use crate::{k8s::names::*, kueue::names::*};
}

pub mod cluster {
    pub use crate::client::{backoff, files, requests as client, watch};

    pub mod devices {
        pub use crate::cluster::{facts::device_class::DeviceClass, slices::*};
    }

    pub mod looks {
        pub use crate::cluster::questions::live::Batch as Look;
    }

    pub mod queues {
        pub use crate::cluster::facts::{
            ownership::{FieldOwner as Holder, ManagedBy as Claim, *},
            queues::*,
        };
    }
}

pub mod facts {
    pub use crate::{
        cluster::facts::node::Node,
        k8s::meta::{Name, Owner},
    };
}

pub const SERVERS: [Framework; 2] = [Framework::Deployment, Framework::StatefulSet];

impl Batch {
    #[doc(hidden)]
    pub async fn take(self, client: &kube::Client, own_namespace: &str) -> Vec<(Question, Answer)> {
        self.answer(client, own_namespace).await
    }
}

pub use crate::{
    cluster::slices::Selection,
    explain::Explainer as Scene,
    k8s::{json::parse_object, meta::Key},
};
