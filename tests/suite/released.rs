//! A program written against release 0.1.0 still compiles, and gets the same results.

/// Every public item of that release, at its path there.
#[allow(unused_imports)]
#[rustfmt::skip]
const _: () = {
    { use queue_steward::admission::{Error, Webhooks}; }
    { use queue_steward::api::{or_default}; }
    { use queue_steward::api::accelerator::{Vendor, VENDORS}; }
    { use queue_steward::api::fields::{Step, dotted, Ownership}; }
    { use queue_steward::api::framework::{Framework, OnWhen, JobOperator, Row}; }
    { use queue_steward::api::kueue::{API_VERSION, FRAMEWORKS, MAPPINGS, KueueSpec, Setting, SettingValue, framework_path, mapping_path}; }
    { use queue_steward::api::mapping::{MOST_MAPPINGS, MOST_CLASSES, Mapping, Source, Counter, DeviceSelector, Cel}; }
    { use queue_steward::api::names::{STEWARD, STACK_NAME, SINGLETON_NAME, KUEUE_OPERATOR, JOBSET_OPERATOR, LEADER_WORKER_SET_OPERATOR, QUEUE_GROUP, CATCH_ALL_QUEUE, QUEUE_NAME_LABEL, PRIORITY_CLASS_LABEL, MANAGED_LABEL, OLD_MANAGED_LABEL, MANAGED_BY_LABEL, BATCH_USER_LABEL, HARDWARE_PROFILE_ANNOTATION, HARDWARE_PROFILE_NAMESPACE_ANNOTATION, NOTEBOOK_STOPPED_ANNOTATION, ADOPT_ANNOTATION, MIGRATED_ANNOTATION, ORIGINS_ANNOTATION, INJECTED_ANNOTATION, LEGACY_ANNOTATION, LEGACY_CONFIG_MAP, LEGACY_CONFIG_KEY, BATCH_ADMIN_ROLE, QUEUE_VIEWER_ROLE, ADMIN_BINDING, group_of, is_dns_label, is_dns_subdomain, is_qualified_name}; }
    { use queue_steward::api::quantity::{Quantity, ParseError}; }
    { use queue_steward::api::queue::{DEFAULT_FLAVOR, QueueApi, ResourceGroup, FlavorQuota, ResourceQuota, managed_namespaces, quotas, Toleration}; }
    { use queue_steward::api::release::{Release}; }
    { use queue_steward::api::schema::{Schema}; }
    { use queue_steward::api::stack::{DataScienceStack, API_VERSION, StackSpec, Components, Component, ManagementState, KueueComponent, FrameworkChoices, Dra, Discovery, RequestedMapping, LegacyConfig, crd, validate}; }
    { use queue_steward::api::status::{StackStatus, OperatorStatus, Decision, Condition, Truth, Outcome, Reason}; }
    { use queue_steward::api::text::{shell_word, printable, clipped, some_of, with_causes}; }
    { use queue_steward::api::yaml::{Error, to_string, documents, for_kubectl, first_document}; }
    { use queue_steward::cli::{Failure, Connection, main, print}; }
    { use queue_steward::cluster::{Cluster, Setback, Assumptions}; }
    { use queue_steward::cluster::backoff::{Backoff}; }
    { use queue_steward::cluster::client::{DEADLINE, ConnectError, CallError, connect, timely, Collection, api_group, api_resources}; }
    { use queue_steward::cluster::devices::{DeviceClass, Slice, Pool, Device, Property, PropertyValue, CounterSet}; }
    { use queue_steward::cluster::facts::{Name, PACKAGES, Owner, Exists, Stack, Definition, Csv, OperatorCondition, LiveKueue, KueueCondition, FeatureGate, LegacyConfigMap, Namespace, Node, Subject, AdminBinding, ViewerRole}; }
    { use queue_steward::cluster::files::{LIMIT_BYTES, Error, Document, parse_object, read, read_text}; }
    { use queue_steward::cluster::live::{read, answer}; }
    { use queue_steward::cluster::looks::{Look}; }
    { use queue_steward::cluster::offline::{Snapshot}; }
    { use queue_steward::cluster::questions::{Question, Answer, Sample, Job, SERVERS}; }
    { use queue_steward::cluster::queues::{ADOPTED, RESOURCE_GROUPS, Adoption, Claim, Holder, Flavor, ClusterQueue, LocalQueue}; }
    { use queue_steward::cluster::selector::{Selection, Selector}; }
    { use queue_steward::cluster::source::{Source, Kind, Location}; }
    { use queue_steward::cluster::table::{Fact, Key, Revision, Entry, Health, Table, AnyTable}; }
    { use queue_steward::cluster::watch::{Event, follow}; }
    { use queue_steward::explain::{Snapshot, Target, Error, Scene, Explanation}; }
    { use queue_steward::explain::live::{Error, read}; }
    { use queue_steward::explain::report::{json, one, survey}; }
    { use queue_steward::operator::{Options, run}; }
    { use queue_steward::operator::leader::{Elector}; }
    { use queue_steward::operator::metrics::{Metrics}; }
    { use queue_steward::operator::probes::{serve}; }
    { use queue_steward::plan::{Plan, plan, offline}; }
    { use queue_steward::plan::desired::{Desired, Action, Update, Content, KueueContent, Marks}; }
    { use queue_steward::plan::render::{json, yaml, remarks_on_yaml, text}; }
};

#[tokio::test]
async fn a_program_that_uses_the_released_paths_plans_and_explains() {
    use queue_steward::{
        api::{
            framework::Framework,
            queue::{Toleration, quotas},
            text::some_of,
        },
        cluster::{
            client::connect,
            files,
            looks::Look,
            offline,
            questions::{Answer, Question, SERVERS},
            queues::{Claim, Holder},
            table::Key,
        },
        explain::{self, Scene},
        plan::{self, desired::Content},
    };

    use crate::support::{
        control_plane::{ADMIN, ControlPlane},
        objects,
    };

    let stack = objects::stack(serde_json::json!({"autoCreateQueues": true}));
    let text = format!("{stack}{}", objects::cluster_queue("other", &[("cpu", "3")]));
    let mut snapshot = offline::Snapshot::default();
    files::read_text("text", &text, &mut |document| snapshot.add(document)).unwrap();
    let release = queue_steward::api::release::Release::new(1, 4);
    snapshot.cluster.assumed.operators.insert("kueue-operator".into(), release);

    let plan = plan::offline(&mut snapshot).unwrap();
    let covered = plan.objects.iter().find_map(|desired| match &desired.content {
        Content::ClusterQueue { groups, .. } => {
            Some(some_of(quotas(groups).map(|it| &it.1.name), 2))
        }
        _ => None,
    });
    assert_eq!(covered.as_deref(), Some("cpu, memory and 1 more"));
    let other = &snapshot.cluster.cluster_queues.get(&Key::named("other")).unwrap().fact;
    assert!(!Claim::seems_ours(other.claim) && other.groups_holder == Holder::Nobody);
    assert!(Toleration::of_key("a").is_for("a") && SERVERS.contains(&Framework::Deployment));
    assert!(Scene::new(&explain::Snapshot::default(), None).survey(None).is_empty());

    let plane = ControlPlane::start_with(Default::default()).await;
    let client = connect(Some(&plane.kubeconfig(ADMIN)), None).await.unwrap();
    let question = Question::Plural { api_version: "batch/v1".into(), kind: "Job".into() };
    let answers = Look(vec![question.clone()]).take(&client, "default").await;
    assert_eq!(answers, [(question, Answer::Plural(Some("jobs".into())))]);
}
