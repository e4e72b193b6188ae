//! Completions, and the binary as a kubectl plugin.

use std::{fs, os::unix::fs::symlink, process::Command};

use super::files_in;
use crate::support::{
    control_plane::{program, repository},
    process::Scratch,
    steward,
};

/// Runs the real kubectl, away from the checkout, with only our links on its path.
fn kubectl(args: &[&str]) -> (Option<i32>, String) {
    let scratch = Scratch::create();
    for link in ["kubectl-steward", "kubectl_complete-steward"] {
        symlink(steward::binary(), scratch.path(link)).unwrap();
    }
    let mut command = Command::new(program("kubectl"));
    command.args(args).current_dir(scratch.path("")).env_clear();
    let output = command.env("PATH", scratch.path("")).env("KUBECONFIG", "/dev/null").output();
    let output = output.unwrap();
    let shown = if output.stdout.is_empty() { output.stderr } else { output.stdout };
    (output.status.code(), String::from_utf8(shown).unwrap())
}

#[test]
fn as_a_plugin_its_usage_reads_kubectl_steward() {
    let (help, misuse) = (kubectl(&["steward", "--help"]), kubectl(&["steward", "plan", "--no"]));

    assert!(help.0 == Some(0) && help.1.contains("Usage: kubectl steward [OPTIONS]"), "{help:?}");
    assert!(misuse.0 == Some(1) && misuse.1.contains("Usage: kubectl steward plan"), "{misuse:?}");
    assert!(steward::run(["plan", "--help"], "").stdout.contains("Usage: queue-steward plan"));
}

#[test]
fn as_a_plugin_it_gives_the_same_plan_and_exit_code() {
    let sample = repository().join("deploy/samples/minimal.yaml");
    let args = ["plan", "--check", "--assume=kueue-operator=1.4.0", "-f", sample.to_str().unwrap()];

    let through_kubectl = kubectl(&[&["steward"], &args[..]].concat());

    assert_eq!(through_kubectl, (Some(2), steward::run(args, "").stdout));
}

#[test]
fn kubectl_completes_the_plugins_commands_options_and_values() {
    let cases = [
        ("pl", "plan :4"),
        ("--context plan cr", "crds :4"),
        ("plan --ch", "--check :4"),
        ("plan --check --kube", "--kubeconfig :4"),
        ("plan -o ", "text yaml json kueue-config :4"),
        ("plan --output=y", "yaml :4"),
        ("plan --file ", ":0"),
        ("run --leader-elect --log", "--log-format :4"),
        ("completions z", "zsh :4"),
        ("nonsense --nonsense=", ":4"),
    ];
    for (typed, expected) in cases {
        let args: Vec<_> = ["__complete", "steward"].into_iter().chain(typed.split(' ')).collect();

        let (_, answer) = kubectl(&args);

        let words: Vec<_> = answer.lines().filter_map(|line| line.split('\t').next()).collect();
        assert_eq!(words.join(" "), expected, "{typed}");
    }
}

#[test]
fn bash_completes_a_subcommands_options_with_the_script() {
    let script = steward::run(["completions", "bash"], "").stdout;
    let press_tab = r#"
        COMP_WORDS=(queue-steward plan --ass) COMP_CWORD=2
        [[ $(complete -p queue-steward) =~ -F\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" queue-steward --ass plan
        echo "${COMPREPLY[@]}""#;
    let scratch = Scratch::create();

    let output = Command::new("bash").arg(scratch.write("script", script + press_tab)).output();

    assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), "--assume\n");
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_a_list() {
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        let outcome = steward::run(["completions", shell], "");
        assert!(outcome.code == Some(0) && outcome.stdout.contains("assume"), "{outcome:?}");
    }
    let unknown = steward::run(["completions", "csh"], "");
    assert!(unknown.code == Some(1) && unknown.stderr.contains("zsh"), "{unknown:?}");
}

#[test]
fn every_sample_can_be_planned_without_a_cluster() {
    for sample in files_in("deploy/samples") {
        let args = ["plan", "-f", "-", "-o", "json", "--assume=kueue-operator=1.4.0"];

        let plan = steward::run(args, fs::read(&sample).unwrap()).json();

        assert_ne!(plan["decisions"], serde_json::json!([]), "{sample:?}");
    }
}

#[test]
fn the_readme_shows_the_recommended_stack() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let sample = read("deploy/samples/gpu-cluster.yaml");

    assert!(read("README.md").contains(&sample[sample.find("apiVersion").unwrap()..]));
}
