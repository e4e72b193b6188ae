//! The `helm upgrade` that `plan -o kueue-config` prints, on Kueue's own chart.

use serde_json::json;

use crate::{
    cluster::supplied::Supplied,
    support::{
        control_plane::{ControlPlane, program},
        objects::{DEPLOYMENT, stack},
        plain_kueue::{MANAGER, config_file},
        rig::verdict,
    },
};

#[tokio::test]
#[ignore = "needs Kueue's source"]
async fn the_printed_helm_command_puts_the_file_in_force_and_restarts_kueue() {
    let supplied = Supplied::from_environment();
    let source = supplied.manifests.join("../../charts/kueue");
    let plane = ControlPlane::start().await;
    plane.install_steward().await;
    let run = |line: &str| {
        let (home, helm) = (plane.scratch.path(""), program("helm"));
        let setting = format!("cd {0} && export HOME={0}", home.display());
        let line = line.replace("helm ", &format!("{} ", helm.display()));
        let output = plane.shell(&format!("{setting} && {line}"));
        assert!(output.status.success(), "{line}: {output:?}");
    };
    // Only its Deployment and ConfigMap: nothing would answer its webhooks or its APIServices.
    run(&format!(
        "mkdir -p chart/templates && cp {0}/Chart.yaml {0}/values.yaml chart && \
         cp -R {0}/templates/_helpers.tpl {0}/templates/manager chart/templates",
        source.display()
    ));
    plane.scratch.write("first.yaml", config_file(supplied.api(), ""));
    run("helm install kueue ./chart -n kueue-system --create-namespace \
         --set-file managerConfig.controllerManagerConfigYaml=first.yaml");
    plane.apply(&stack(json!({"frameworks": {"enable": ["PaddleJob"]}}))).await;
    let template = async || plane.get(DEPLOYMENT, MANAGER).await["spec"]["template"].take();
    let paddle = || verdict(&plane.plan(&["-o", "json"]).json(), "framework/PaddleJob");
    let before = template().await;
    assert_eq!(paddle(), "Conflict/Drift");

    let printed = plane.plan(&["-o", "kueue-config"]);
    plane.scratch.write("kueue-config.yaml", &printed.stdout);
    let (_, command) = printed.stderr.trim_end().split_once("Then run: ").unwrap();
    let registry = "oci://registry.k8s.io/kueue/charts/kueue";
    assert!(command.contains(registry), "{command}");
    run(&command.replace(registry, "./chart"));

    assert_eq!(paddle(), "Enabled/Requested");
    assert_ne!(template().await, before);
}
