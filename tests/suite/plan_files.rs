//! What `plan -f` reads, and what it refuses.

use std::{os::unix::fs::symlink, process::Command};

use queue_steward::client::{files, yaml};
use serde_json::{Value, json};

use crate::support::{
    control_plane::{ADMIN, ControlPlane, program, repository},
    objects::{self, node, object, stack},
    process::Scratch,
    rig::{find, mappings, names, quota},
    steward::{self, Outcome},
};

fn objects() -> Vec<Value> {
    let unknown =
        object(("example.com/v1", "Node"), "other", json!({"status": {"allocatable": "anything"}}));
    vec![
        stack(json!({"autoCreateQueues": true})),
        node("a", json!({"cpu": 0.5})),
        unknown,
        node("b", json!({"cpu": 2})),
    ]
}

fn as_yaml(objects: &[Value]) -> String {
    objects.iter().map(|object| yaml::to_string(object).unwrap()).collect::<Vec<_>>().join("---\n")
}

fn plan(args: &[&str], stdin: impl AsRef<[u8]>) -> Outcome {
    steward::run(
        ["plan", "--assume", "kueue-operator=1.4.0", "-o", "json"].iter().chain(args),
        stdin,
    )
}

fn refusal(args: &[&str], stdin: &str) -> String {
    let outcome = plan(args, stdin);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""), "{outcome:?}");
    outcome.stderr
}

#[test]
fn every_way_of_saving_the_same_objects_gives_the_same_plan() {
    let (objects, scratch) = (objects(), Scratch::create());
    let clean = plan(&["-f", "-"], as_yaml(&objects)).json();
    assert_eq!(quota(find(&clean["objects"], "kind", "ClusterQueue"), "cpu"), "2500m");

    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let untidy =
        format!("\u{feff}# saved by hand\n---\n\n---\n{}---\n# the end\n", as_yaml(&objects))
            .replace('\n', "\r\n");
    let bare_nodes = [&objects[1], &objects[3]]
        .map(|node| json!({"metadata": node["metadata"], "status": node["status"]}));
    let typed_list = json!({"apiVersion": "v1", "kind": "NodeList", "items": bare_nodes});
    for input in [
        list.to_string().into_bytes(),
        json!(objects).to_string().into_bytes(),
        yaml::to_string(&objects).unwrap().into_bytes(),
        yaml::to_string(&list).unwrap().into_bytes(),
        objects.iter().map(|object| format!("{object:#}\n")).collect::<String>().into_bytes(),
        format!("{}\n---\n{typed_list}", objects[0]).into_bytes(),
        untidy.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        untidy.into_bytes(),
    ] {
        assert_eq!(plan(&["-f", "-"], &input).json(), clean, "{}", String::from_utf8_lossy(&input));
    }

    scratch.write("dump/stack.yml", as_yaml(&objects[..1]));
    scratch.write("dump/nodes/a.json", objects[1].to_string());
    scratch.write("dump/README.md", "not: [yaml");
    scratch.write("dump/kustomization.yaml", "resources: [stack.yml]\n");
    scratch.write("dump/retired.yaml", "# kind: Node\n");
    let directory = scratch.path("dump");
    assert_eq!(
        plan(&["-f", directory.to_str().unwrap(), "-f", "-"], as_yaml(&objects[1..])).json(),
        clean
    );
}

#[test]
fn linked_directories_are_read_once_and_a_broken_link_is_named() {
    let (objects, scratch) = (objects(), Scratch::create());
    scratch.write("dump/stack.yaml", as_yaml(&objects[..1]));
    scratch.write("elsewhere/nodes.yaml", as_yaml(&objects[1..]));
    symlink("../elsewhere", scratch.path("dump/nodes")).unwrap();
    symlink("../dump", scratch.path("elsewhere/back")).unwrap();
    let directory = scratch.path("dump");
    let args = ["-f", directory.to_str().unwrap()];

    assert_eq!(plan(&args, "").json(), plan(&["-f", "-"], as_yaml(&objects)).json());

    symlink("../gone", scratch.path("dump/queues")).unwrap();
    assert!(refusal(&args, "").contains("dump/queues: cannot read"));
}

#[test]
fn anchors_and_merge_keys_work_across_the_items_of_a_list() {
    let nodes = "\
apiVersion: v1
items:
- &node {apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 2}}}
- &second {<<: *node, metadata: {name: b}}
- {<<: [*second], metadata: {name: c, labels: {8080: open}}}
kind: List
";
    let report = plan(&["-f", "-"], format!("{nodes}---\n{}", as_yaml(&objects()[..1]))).json();

    assert_eq!(quota(find(&report["objects"], "kind", "ClusterQueue"), "cpu"), "6");
}

#[test]
fn a_dump_that_is_cut_off_anywhere_is_refused_as_such() {
    let list =
        json!({"apiVersion": "v1", "items": [node("a", json!({"cpu": "2"}))], "kind": "List"});
    for dump in [yaml::to_string(&list).unwrap(), format!("{list:#}")] {
        for length in "apiVersion: ".len()..dump.trim_end().len() {
            let cut = &dump[..length];
            let said = files::read_text("dump", cut, &mut |_| Ok(())).expect_err(cut).to_string();
            assert!(said.contains("cut off"), "{said}, for {cut}");
        }
    }
}

#[test]
fn a_failed_export_beside_a_good_file_is_refused() {
    let scratch = Scratch::create();
    let status = json!({"apiVersion": "v1", "kind": "Status", "message": "nodes is forbidden"});
    for (content, cause) in
        [(String::new(), "is empty"), (status.to_string(), "nodes is forbidden")]
    {
        let file = scratch.write("nodes.json", content);
        let said = refusal(&["-f", "-", "-f", file.to_str().unwrap()], &as_yaml(&objects()));
        assert!(said.contains("nodes.json") && said.contains(cause), "{said}");
    }
}

#[test]
fn input_that_would_expand_or_nest_without_bound_is_refused() {
    let nested = |open: &str, close: &str, depth| open.repeat(depth) + &close.repeat(depth);
    let aliased = |anchor: String| format!("a: &a {anchor}\nb: [{}]\n", "*a,".repeat(10_000));
    for (input, limit) in [
        (aliased("x".repeat(20_000)), "aliases expand past the limit"),
        (aliased(format!("[{}]", "[],".repeat(5_000))), "aliases expand past the limit"),
        (nested(r#"{"apiVersion":"v1","kind":"List","items":["#, "]}", 20_000), "limit of 8"),
        (nested("[", "]", 20_000), "limit of 8"),
        (format!("a: {}", nested("[", "]", 20_000)), "limit is 128 levels"),
        (format!("a: {}", nested("[']',", "]", 20_000)), "limit is 128 levels"),
        (format!("a: [{}]", (nested("[", "]", 2_000) + ",").repeat(100)), "limit is 128 levels"),
        ("- ".repeat(20_000), "limit is 128 levels"),
        (format!("a: [{}]", ",".repeat(30_000_000)), "30 million"),
    ] {
        let said = refusal(&["-f", "-"], &input);
        assert!(said.contains(limit), "{said}");
    }
}

/// The cluster has neither Kueue nor OpenShift, so most of the command's kinds are absent.
#[tokio::test]
async fn the_manuals_dump_command_works_where_kinds_are_absent() {
    let plane = ControlPlane::start().await;
    plane.apply_all(&[node("a", json!({"cpu": "3"}))]).await;
    let manual = std::fs::read_to_string(repository().join("docs/reference/plan.md")).unwrap();
    let script = manual.split("```").find_map(|block| {
        block.strip_prefix("sh\n").filter(|script| script.contains("> dump.json"))
    });
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script.unwrap()]).env("PATH", program("kubectl").parent().unwrap());
    shell.env("KUBECONFIG", plane.kubeconfig(ADMIN)).env("HOME", plane.scratch.path("home"));
    shell.current_dir(plane.scratch.path("")).output().unwrap();

    let dump = plane.scratch.path("dump.json");
    let report = plan(&["-f", dump.to_str().unwrap(), "-f", "-"], as_yaml(&objects()[..1])).json();

    assert_eq!(quota(find(&report["objects"], "kind", "ClusterQueue"), "cpu"), "3");
}

#[test]
fn malformed_input_exits_1_naming_the_file_and_the_place() {
    let scratch = Scratch::create();
    let misspelt = stack(json!({"frameworks": {"enabled": ["MPIJob"]}}));
    let contradictory = stack(json!({"frameworks": {"enable": ["Pod"], "disable": ["Pod"]}}));
    for (content, place) in [
        ("kind: Node\napiVersion: v1\nspec: [\n".to_owned(), "line 4"),
        ("{\"kind\": \"List\",\n \"items\": [}".to_owned(), "line 2"),
        (
            as_yaml(&[objects::namespace("a"), node("b", json!({"cpu": "lots"}))]),
            "document 2: Node b: status.allocatable.cpu",
        ),
        (
            json!({"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1"}]})
                .to_string(),
            "item 1: kind is missing",
        ),
        (format!("a: 1\nb: {}", "[".repeat(1 << 20)), "brackets are open at line 2"),
        (
            "apiVersion: v1\nitems: []\nkind: List\n".repeat(2),
            "need a line --- between them) at line 4",
        ),
        ("just some text".to_owned(), "expected a Kubernetes object"),
        (
            as_yaml(&[misspelt]),
            "DataScienceStack default: spec.components.kueue.frameworks.enabled: unknown field",
        ),
        (as_yaml(&[contradictory]), "both enabled and disabled"),
    ] {
        let file = scratch.write("input.yaml", content);
        let said = refusal(&["-f", file.to_str().unwrap()], "");
        assert!(said.contains("input.yaml") && said.contains(place), "{said}");
    }
    assert!(refusal(&["-f", "absent.yaml"], "").contains("absent.yaml"));
    assert!(refusal(&["-f", "-"], &as_yaml(&objects()[1..])).contains("no DataScienceStack"));
    assert!(refusal(&["--assume", "kueue-operator=new"], "").contains("not a version"));
}

#[test]
fn input_over_the_limit_is_refused_before_it_is_read() {
    let scratch = Scratch::create();
    let (malformed, huge) = (scratch.write("a.yaml", "["), scratch.path("huge.yaml"));
    std::fs::File::create(&huge).unwrap().set_len((1 << 30) + 1).unwrap();

    let said = refusal(&["-f", malformed.to_str().unwrap(), "-f", huge.to_str().unwrap()], "");

    assert!(said.contains("huge.yaml") && said.contains("limit of 1 GiB"), "{said}");
}

#[test]
fn checks_that_files_cannot_support_are_named() {
    let asked = stack(json!({"dra": {"deviceClassMappings": [objects::gpu_memory_mapping()]}}));
    let input = as_yaml(&[asked, objects::counters_gate(true)]);
    let kueue = |report: &Value| mappings(find(&report["objects"], "kind", "Kueue"));

    assert_eq!(kueue(&plan(&["-f", "-"], &input).json()), names(""));
    let report = plan(&["-f", "-", "--assume", "kubernetes=1.34"], &input).json();
    assert_eq!(kueue(&report), names("gpu.memory=gpu.example.com:memory"));
    assert!(
        ["Kueue CRD", "selectors"].iter().all(|check| report["notes"].to_string().contains(check)),
        "{report}"
    );
}

#[test]
fn other_peoples_text_cannot_drive_the_terminal() {
    let input = as_yaml(&[stack(json!({"adminGroups": ["a\u{1b}[2J\nNo changes."]}))]);

    let outcome = steward::run(["plan", "-f", "-", "--assume", "kueue-operator=1.4.0"], input);

    assert!(outcome.stdout.contains("admingroup/a\\u{1b}[2J\\nNo changes."), "{outcome:?}");
    assert!(!outcome.stdout.contains('\u{1b}'));
}
