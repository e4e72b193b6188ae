//! A loopback proxy between the operator and the real API server, which misbehaves on request.

use std::{
    io,
    net::TcpListener,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use axum_server::tls_rustls::RustlsConfig;
use futures::{StreamExt, future::pending, stream};
use queue_steward::client::requests::connect;
use serde_json::json;
use tokio::sync::{Notify, oneshot};

use super::control_plane::{ControlPlane, OPERATOR};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    /// Answers with this code in the server's place. A 429 asks for a second's rest.
    Refuse(u16),
    /// Answers as a server that sheds load does: 429 in plain text, with `Retry-After` in seconds.
    Shed(u32),
    /// Neither forwards nor answers.
    Stall,
    /// The server acts on the request, but its answer never arrives.
    LoseAnswer,
    /// Ends a watch as the server does when it has forgotten the version to resume from.
    Expire,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub uri: String,
    pub fault: Fault,
}

impl Call {
    pub fn is_for(&self, plural: &str) -> bool {
        self.uri.split('?').next().unwrap().split('/').any(|segment| segment == plural)
    }

    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true")
    }

    pub fn is_list(&self) -> bool {
        self.uri.contains("limit=")
    }

    /// Dry runs and the Lease aside.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.uri.contains("dryRun=") && !self.is_for("leases")
    }
}

type Rule = Box<dyn FnMut(&Call) -> Fault + Send>;

struct Shared {
    rule: Mutex<Rule>,
    calls: Mutex<Vec<Call>>,
    cut: Arc<Notify>,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        Self::start_as(plane, OPERATOR)
    }

    /// It has a thread of its own, since a test blocks its runtime while it runs a command.
    pub fn start_as(plane: &ControlPlane, user: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let kubeconfig = plane.kubeconfig_via(user, listener.local_addr().unwrap().port());
        let rule: Mutex<Rule> = Mutex::new(Box::new(|_| Fault::None));
        let shared = Arc::new(Shared { rule, calls: Mutex::default(), cut: Arc::default() });
        let (upstream, state) = (plane.kubeconfig(user), shared.clone());
        let [certificate, key] = ["server.crt", "server.key"].map(|name| plane.scratch.path(name));
        let serve = async move {
            let client = connect(Some(&upstream), None).await.unwrap();
            let tls = RustlsConfig::from_pem_file(certificate, key).await.unwrap();
            let routes = Router::new().fallback(handle).with_state((client, state));
            let server = axum_server::from_tcp_rustls(listener, tls).unwrap();
            server.serve(routes.into_make_service()).await.unwrap();
        };
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.unwrap();
            runtime.spawn(serve);
            let _ = runtime.block_on(stopped);
        });
        Self { kubeconfig, shared, _stop: stop }
    }

    /// Chooses what befalls each request from now on, and forgets the calls so far.
    pub fn set(&self, rule: impl FnMut(&Call) -> Fault + Send + 'static) {
        let mut current = self.shared.rule.lock().unwrap();
        *current = Box::new(rule);
        self.shared.calls.lock().unwrap().clear();
    }

    pub fn inject(&self, fault: Fault, picks: impl Fn(&Call) -> bool + Send + 'static) {
        self.set(move |call| if picks(call) { fault } else { Fault::None });
    }

    pub fn heal(&self) {
        self.set(|_| Fault::None);
    }

    /// Breaks the connection of every open watch.
    pub fn cut_watches(&self) {
        self.shared.cut.notify_waiters();
    }

    pub fn calls(&self, picks: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.shared.calls.lock().unwrap().iter().filter(|call| picks(call)).cloned().collect()
    }
}

async fn handle(
    State((client, shared)): State<(kube::Client, Arc<Shared>)>,
    request: Request,
) -> Response {
    let cut = shared.cut.clone().notified_owned();
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return refusal(400) };
    let mut call =
        Call { method: head.method.to_string(), uri: head.uri.to_string(), fault: Fault::None };
    {
        let mut rule = shared.rule.lock().unwrap();
        call.fault = rule(&call);
        shared.calls.lock().unwrap().push(call.clone());
    }
    match call.fault {
        Fault::Refuse(code) => return refusal(code),
        Fault::Shed(seconds) => {
            let wait = [(RETRY_AFTER, seconds.to_string())];
            return (StatusCode::TOO_MANY_REQUESTS, wait, "Too many requests").into_response();
        }
        Fault::Stall => return pending().await,
        Fault::Expire => {
            let status = json!({"status": "Failure", "code": 410, "reason": "Expired"});
            return format!("{}\n", json!({"type": "ERROR", "object": status})).into_response();
        }
        Fault::None | Fault::LoseAnswer => {}
    }
    let Ok(response) = client.send(Request::from_parts(head, body.to_vec().into())).await else {
        return refusal(502);
    };
    match call.fault {
        Fault::LoseAnswer => pending().await,
        _ if call.is_watch() => response.map(|body| until_cut(Body::new(body), cut)),
        _ => response.map(Body::new),
    }
}

fn until_cut(body: Body, cut: impl Future<Output = ()> + Send + 'static) -> Body {
    let broken = stream::once(async {
        cut.await;
        Some(Err(axum::Error::new(io::Error::other("cut"))))
    });
    let data = body.into_data_stream().map(Some).chain(stream::iter([None]));
    let chunks = stream::select(data, broken).scan((), |(), chunk| std::future::ready(chunk));
    Body::from_stream(chunks)
}

fn refusal(code: u16) -> Response {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code,
        "message": "refused by the proxy",
        "details": {"retryAfterSeconds": u8::from(code == 429)},
    });
    (StatusCode::from_u16(code).unwrap(), Json(status)).into_response()
}
