//! A set of objects to plan for.

use std::time::SystemTime;

use queue_steward::{
    client::files,
    cluster::{RunningOperator, offline::Snapshot},
    plan::{
        self, Plan,
        desired::{Action, Desired},
        render,
    },
};
use serde_json::{Map, Value, json};

use crate::support::{
    crds, fleet,
    objects::{self, CRD, KUEUE, STACK},
    requests::{Kind, kind_of, name_of},
    rig::items,
};

#[derive(Clone, Debug, Default)]
pub struct World {
    pub objects: Vec<Value>,
}

/// A managed stack on kueue-operator `1.<minor>`, with DRA served.
pub fn world(minor: u32) -> World {
    let claim = objects::object(("resource.k8s.io/v1", "ResourceClaim"), "default/any", json!({}));
    World::default()
        .with(claim)
        .with(crds::kueue(minor))
        .with_csv(&format!("kueue-operator.v1.{minor}.0"), "Succeeded")
        .asking(json!({}))
}

impl World {
    pub fn with(self, object: Value) -> Self {
        let mut world = self.without(kind_of(&object), &name_of(&object));
        world.objects.push(object);
        world
    }

    pub fn with_all(self, objects: impl IntoIterator<Item = Value>) -> Self {
        objects.into_iter().fold(self, Self::with)
    }

    pub fn without(mut self, kind: Kind<'_>, name: &str) -> Self {
        self.objects
            .retain(|object| (kind_of(object).1, name_of(object).as_str()) != (kind.1, name));
        self
    }

    pub fn with_csv(self, name: &str, phase: &str) -> Self {
        let mut csv = objects::csv(name, phase);
        csv["metadata"]["uid"] = name.into();
        self.with(objects::operator_condition(&csv)).with(csv)
    }

    pub fn with_crd(self, group: &str, kind: &str) -> Self {
        self.with(crds::job(group, kind))
    }

    pub fn without_crd(self, name: &str) -> Self {
        self.without(CRD, name)
    }

    pub fn asking(self, kueue: Value) -> Self {
        self.with(objects::stack(kueue))
    }

    pub fn needing(self, component: &str) -> Self {
        self.edit(STACK, "default", |stack| {
            stack["spec"]["components"][component] = json!({"managementState": "Managed"})
        })
    }

    /// An object all of whose fields belong to `manager`.
    pub fn written_by(self, manager: &str, mut object: Value) -> Self {
        object["metadata"]["managedFields"] = json!([ownership(manager, &object)]);
        self.with(object)
    }

    pub fn edit(self, kind: Kind<'_>, name: &str, change: impl FnOnce(&mut Value)) -> Self {
        let mut object = self.get(kind, name).clone();
        change(&mut object);
        self.with(object)
    }

    /// Null if there is no such object.
    pub fn get(&self, kind: Kind<'_>, name: &str) -> &Value {
        let found = self
            .objects
            .iter()
            .find(|object| kind_of(object).1 == kind.1 && name_of(object) == name);
        found.unwrap_or(&Value::Null)
    }

    pub fn kueue(&self) -> &Value {
        self.get(KUEUE, "cluster")
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let text: String = self.objects.iter().map(Value::to_string).collect();
        files::read_text("world", &text, &mut |document| snapshot.add(document)).unwrap();
        snapshot
    }

    pub fn plan(&self) -> Plan {
        plan::offline(&mut self.snapshot()).unwrap()
    }

    /// The next step of an operator whose clock says `now`.
    pub fn step_at(&self, now: SystemTime) -> Plan {
        let mut snapshot = self.snapshot();
        snapshot.cluster.now = Some(now);
        snapshot.cluster.operator = Some(RunningOperator { serves_webhooks: true });
        plan::offline(&mut snapshot).unwrap()
    }

    /// The world once an operator has nothing more to write.
    pub fn settled_at(self, now: SystemTime) -> Self {
        let settled = (0..8).fold(self, |world, _| world.stepped_at(now));
        assert_eq!(settled.step_at(now).changes().next(), None);
        settled
    }

    pub fn stepped_at(self, now: SystemTime) -> Self {
        let plan = self.step_at(now);
        plan.changes().fold(self, Self::apply)
    }

    /// The plan as `plan -o json` prints it.
    pub fn report(&self) -> Value {
        to_json(&self.plan())
    }

    /// The world as the plan says that it will be.
    pub fn applied(self) -> Self {
        let plan = self.plan();
        plan.changes().fold(self, Self::apply)
    }

    pub fn apply(self, desired: &Desired) -> Self {
        let manifest = desired.manifest();
        let (kind, name) = (kind_of(&manifest), name_of(&manifest));
        let mut object = match &desired.action {
            Action::Delete(_) => return self.without(kind, &name),
            Action::Update(update) => {
                update.after.as_ref().unwrap_or(&desired.content).manifest(&desired.key)
            }
            Action::Create | Action::Keep => manifest.clone(),
        };
        let old = items(&self.get(kind, &name)["metadata"]["managedFields"]);
        let others = old.iter().filter(|entry| entry["manager"] != "queue-steward").cloned();
        object["metadata"]["managedFields"] =
            others.chain([ownership("queue-steward", &manifest)]).collect();
        self.with(object)
    }
}

pub fn to_json(plan: &Plan) -> Value {
    serde_json::from_str(&render::json(plan).unwrap()).unwrap()
}

fn ownership(manager: &str, object: &Value) -> Value {
    json!({"manager": manager, "operation": "Apply", "fieldsV1": fields("", object)})
}

fn fields(name: &str, value: &Value) -> Value {
    let entry = |item: &Value| match ["group", "key", "name", "type"]
        .iter()
        .find(|key| !item[key].is_null())
    {
        Some(key) => (format!("k:{}", json!({*key: item[key]})), fields("", item)),
        None => (format!("v:{item}"), json!({})),
    };
    let below: Map<String, Value> = match value {
        Value::Object(object) => {
            object.iter().map(|(key, value)| (format!("f:{key}"), fields(key, value))).collect()
        }
        Value::Array(list) if !["resourceGroups", "tolerations", "subjects"].contains(&name) => {
            list.iter().map(entry).collect()
        }
        _ => Map::new(),
    };
    below.into()
}

/// Two nodes of four A100s, one of eight H100s and one without GPUs, under a stack with these settings.
pub fn mixed_fleet(settings: Value) -> World {
    let nodes = [("a1", "A100", 4), ("a2", "A100", 4), ("h1", "H100", 8), ("c1", "", 0)];
    let nodes = nodes.map(|(name, model, gpus)| fleet::node(name, model, gpus));
    world(4).with_all(fleet::kueue_crds("v1beta2")).with_all(nodes).setting(settings)
}

/// Four nodes of eight H100s, under a stack with this `sharing`.
pub fn four_nodes(sharing: Value) -> World {
    let nodes = ["a", "b", "c", "d"].map(|name| fleet::node(name, "H100", 8));
    world(4).with_all(fleet::kueue_crds("v1beta2")).with_all(nodes).sharing(sharing)
}

impl World {
    /// It reclaims, unless it says otherwise.
    pub fn sharing(self, mut sharing: Value) -> Self {
        sharing.as_object_mut().unwrap().entry("reclaim").or_insert("Any".into());
        self.setting(json!({"sharing": sharing}))
    }

    /// With `autoCreateQueues` and these settings.
    pub fn setting(self, settings: Value) -> Self {
        self.with(fleet::stack(settings))
    }

    /// A ClusterQueue's quota for one resource, as `flavor=amount` in the queue's order.
    pub fn quota(&self, queue: &str, resource: &str) -> String {
        fleet::by_flavor(self.get(objects::CLUSTER_QUEUE, queue), resource)
    }
}
