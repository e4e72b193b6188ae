//! The `plan` cases of `QUEUE_STEWARD_SHARED/cases/reported`.

use queue_steward::k8s::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use crate::support::{
    crds,
    rig::{find, items, quotas, text},
    steward,
};

#[test]
#[ignore = "needs the cases in QUEUE_STEWARD_SHARED"]
fn each_reported_plan_gives_its_result() {
    let folder = crds::shared().expect("QUEUE_STEWARD_SHARED is not set").join("cases/reported");
    let listed = std::fs::read_to_string(folder.join("expected.yaml")).unwrap();
    let cases = queue_steward::client::yaml::first_document(&listed).unwrap().unwrap();
    let mut checked = 0;
    for case in items(&cases) {
        let command = text(&case["command"]);
        let Some(rest) = command.strip_prefix("queue-steward plan -f ") else { continue };
        let mut words = rest.split(' ');
        let file = folder.join(words.next().unwrap());
        let plan =
            steward::run(["plan", "-f", file.to_str().unwrap()].into_iter().chain(words), "")
                .json();
        for (check, expected) in case["expect"].as_object().unwrap() {
            assert!(
                holds(check, expected, &plan, &crds::read_objects(&file)),
                "{command}: {check} {expected}"
            );
        }
        checked += 1;
    }
    assert!(checked > 0, "no case is of `plan`");
}

fn holds(check: &str, expected: &Value, plan: &Value, input: &[Value]) -> bool {
    let quota = quotas(find(&plan["objects"], "kind", "ClusterQueue"));
    let of = |resource: &str| {
        let all =
            quota.iter().filter(|((_, name), amount)| name == resource && amount.is_positive());
        Vec::from_iter(all.map(|((flavor, _), amount)| (flavor.as_str(), *amount)))
    };
    let labels_of = |flavor: &str| &named(items(&plan["objects"]), flavor)["spec"]["nodeLabels"];
    let has_all = |labels: &Value, wanted: &Value| {
        wanted.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
    };
    let amount = |value: &Value| Quantity::deserialize(value).unwrap();
    match check {
        "decisionMentions" => items(&plan["decisions"]).iter().any(|decision| {
            items(expected).iter().all(|word| text(&decision["message"]).contains(&text(word)))
        }),
        "quotaByFlavor" => expected.as_object().unwrap().iter().all(|(resource, amounts)| {
            let mut given = Vec::from_iter(of(resource).into_iter().map(|(_, amount)| amount));
            given.sort();
            given == Vec::from_iter(items(amounts).iter().map(amount))
        }),
        "flavors" => items(expected).iter().all(|wanted| {
            wanted["quota"].as_object().unwrap().iter().all(|(resource, value)| {
                let is_it = |&(flavor, given): &(&str, Quantity)| {
                    given == amount(value) && has_all(labels_of(flavor), &wanted["nodeLabels"])
                };
                of(resource).iter().any(is_it)
            })
        }),
        "countedOnlyIfSelected" => {
            let node = named(input, &text(expected));
            let mut counting = of("cpu")
                .into_iter()
                .filter(|(_, cpu)| *cpu >= amount(&node["status"]["allocatable"]["cpu"]));
            !quota.is_empty()
                && counting
                    .all(|(flavor, _)| has_all(&node["metadata"]["labels"], labels_of(flavor)))
        }
        other => panic!("{other} is no check that this test knows"),
    }
}

fn named<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    objects.iter().find(|object| object["metadata"]["name"] == name).unwrap()
}
