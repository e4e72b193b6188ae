//! Notebooks, HardwareProfiles, and having the API server call our webhooks.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::{
    control_plane::{ControlPlane, repository},
    crds,
    objects::object,
    process::Scratch,
    requests::{Kind, kind_of, name_of, url},
    wait::eventually,
};

pub const NOTEBOOK: Kind = ("kubeflow.org/v1", "Notebook");
pub const HARDWARE_PROFILE: Kind = ("infrastructure.opendatahub.io/v1", "HardwareProfile");

pub fn notebook_crd() -> Value {
    crds::real_or("opendatahub/notebooks", || {
        crds::open("kubeflow.org", "Notebook", "Namespaced", &["v1"])
    })
}

/// Open Data Hub's if it is to be had, else our own.
pub fn hardware_profile_crd() -> Value {
    crds::real_or("opendatahub/hardwareprofiles", own_hardware_profile_crd)
}

pub fn own_hardware_profile_crd() -> Value {
    crds::read_objects(&repository().join("deploy/hardware-profile/crd.yaml")).remove(0)
}

pub fn webhook_configurations() -> Vec<Value> {
    crds::read_objects(&repository().join("deploy/base/webhooks.yaml"))
}

/// The shipped configurations, with a loopback URL in place of the Service. `authority` is PEM.
pub fn webhooks_on_loopback(port: u16, authority: Option<&str>) -> Vec<Value> {
    on_loopback(webhook_configurations(), port, authority)
}

pub fn on_loopback(
    mut configurations: Vec<Value>,
    port: u16,
    authority: Option<&str>,
) -> Vec<Value> {
    for configuration in &mut configurations {
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
            webhook["clientConfig"] = json!({"url": format!("https://127.0.0.1:{port}{path}")});
            if let Some(authority) = authority {
                webhook["clientConfig"]["caBundle"] = json!(ByteString(authority.into()));
            }
        }
    }
    configurations
}

/// A Notebook `namespace/name` with one container of the same name, and no profile.
pub fn plain_notebook(name: &str) -> Value {
    let container = json!({"name": name.rsplit('/').next(), "image": "jupyter"});
    object(NOTEBOOK, name, json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
}

pub fn notebook(name: &str, profile: &str) -> Value {
    let mut notebook = plain_notebook(name);
    json_patch::merge(&mut notebook, &choose_profile(profile));
    notebook
}

/// The merge patch that switches to a profile, or with null removes it.
pub fn choose_profile(profile: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {"opendatahub.io/hardware-profile-name": profile.into()}}})
}

/// A profile that only has default counts, such as `{"cpu": 2}`.
pub fn profile(name: &str, defaults: Value) -> Value {
    let identifier = |(name, count)| json!({"identifier": name, "displayName": name, "defaultCount": count, "minCount": 0});
    let identifiers: Value = defaults.as_object().unwrap().iter().map(identifier).collect();
    object(HARDWARE_PROFILE, name, json!({"spec": {"identifiers": identifiers}}))
}

pub fn queue_profile(name: &str, defaults: Value, queue: &str) -> Value {
    let mut profile = profile(name, defaults);
    profile["spec"]["scheduling"] = json!({"type": "Queue", "kueue": {"localQueueName": queue}});
    profile
}

/// `node` has `nodeSelector` and `tolerations`.
pub fn node_profile(name: &str, defaults: Value, node: Value) -> Value {
    let mut profile = profile(name, defaults);
    profile["spec"]["scheduling"] = json!({"type": "Node", "node": node});
    profile
}

/// A certificate for 127.0.0.1, laid out as the kubelet mounts a Secret.
pub struct CertificateDirectory {
    scratch: Scratch,
    generation: u32,
    /// The PEM of the authority that signed the current certificate.
    pub authority: String,
}

impl CertificateDirectory {
    pub fn create() -> Self {
        let mut made = Self { scratch: Scratch::create(), generation: 0, authority: String::new() };
        made.rotate();
        for name in ["tls.crt", "tls.key"] {
            symlink(format!("..data/{name}"), made.scratch.path(name)).unwrap();
        }
        made
    }

    pub fn path(&self) -> PathBuf {
        self.scratch.path("")
    }

    /// What makes `queue-steward run` serve the webhooks on `port`.
    pub fn flags(&self, port: u16) -> [String; 2] {
        [
            format!("--webhook-bind=127.0.0.1:{port}"),
            format!("--webhook-cert-dir={}", self.path().display()),
        ]
    }

    /// Swaps in a certificate from a new authority.
    pub fn rotate(&mut self) {
        self.generation += 1;
        let version = format!("..{}", self.generation);
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("authority{version}"));
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &authority).unwrap();
        self.scratch.write(&format!("{version}/tls.crt"), certificate.pem());
        self.scratch.write(&format!("{version}/tls.key"), key.serialize_pem());
        symlink(version, self.scratch.path("..next")).unwrap();
        fs::rename(self.scratch.path("..next"), self.scratch.path("..data")).unwrap();
        self.authority = authority.pem();
    }
}

/// What `kubectl` would show of a write.
#[derive(Debug)]
pub struct Answer {
    pub accepted: bool,
    /// The object, or else the Status that refused it.
    pub object: Value,
    pub warnings: Vec<String>,
}

impl ControlPlane {
    /// Applies the shipped configurations, and waits until the API server calls them. It needs the
    /// Notebook CRD.
    pub async fn register_webhooks(&self, port: u16, certificates: &CertificateDirectory) {
        self.register_webhooks_trusting(port, Some(&certificates.authority)).await;
    }

    /// With no authority, an operator that keeps its own certificate sets each `caBundle`.
    pub async fn register_webhooks_trusting(&self, port: u16, authority: Option<&str>) {
        self.apply_all(&webhooks_on_loopback(port, authority)).await;
        eventually("both webhooks to answer", async || self.answering().await == [true; 2]).await;
    }

    pub async fn unregister_webhooks(&self) {
        for configuration in webhook_configurations() {
            self.delete(kind_of(&configuration), &name_of(&configuration)).await;
        }
        eventually("neither webhook to answer", async || self.answering().await == [false; 2])
            .await;
    }

    async fn answering(&self) -> [bool; 2] {
        let mut unqueued = plain_notebook("default/probe");
        unqueued["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "no-such-queue"});
        [
            !self.dry_run(&notebook("default/probe", "no-such-profile")).await.accepted,
            !self.dry_run(&unqueued).await.warnings.is_empty(),
        ]
    }

    pub async fn create_with_warnings(&self, object: &Value) -> Answer {
        self.write("POST", collection_url(object), "application/json", object).await
    }

    pub async fn dry_run(&self, object: &Value) -> Answer {
        let url = format!("{}?dryRun=All", collection_url(object));
        self.write("POST", url, "application/json", object).await
    }

    pub async fn edit_with_warnings(&self, kind: Kind<'_>, name: &str, patch: &Value) -> Answer {
        self.cached_version(kind, name).await;
        self.write("PATCH", url(kind, name), "application/merge-patch+json", patch).await
    }

    /// As `kubectl replace` does it.
    pub async fn replace_with_warnings(&self, object: &Value) -> Answer {
        let (kind, name) = (kind_of(object), name_of(object));
        let mut object = object.clone();
        object["metadata"]["resourceVersion"] = self.cached_version(kind, &name).await;
        self.write("PUT", url(kind, &name), "application/json", &object).await
    }

    /// Waits until the API server's cache has the object's current version, and returns that. An edit
    /// is first tried on the cached one, and the answer would have the warnings of that try too.
    async fn cached_version(&self, kind: Kind<'_>, name: &str) -> Value {
        let current = self.get(kind, name).await["metadata"]["resourceVersion"].take();
        let query = format!("{}?resourceVersion={}", url(kind, name), current.as_str().unwrap());
        self.raw("GET", &query, None).await.unwrap();
        current
    }

    async fn write(&self, method: &str, url: String, content_type: &str, body: &Value) -> Answer {
        let request =
            http::Request::builder().method(method).uri(url).header("content-type", content_type);
        let request = request.body(body.to_string().into_bytes().into()).unwrap();
        let (head, body) = self.client.send(request).await.unwrap().into_parts();
        // `299 - "text"`, quoted as JSON would be.
        let warning = |header: &http::HeaderValue| {
            serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ").unwrap()).unwrap()
        };
        Answer {
            accepted: head.status.is_success(),
            object: serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap(),
            warnings: head.headers.get_all("warning").iter().map(warning).collect(),
        }
    }
}

fn collection_url(object: &Value) -> String {
    url(kind_of(object), &format!("{}/", object["metadata"]["namespace"].as_str().unwrap()))
}
