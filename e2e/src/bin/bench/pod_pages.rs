//! Serves lists of pods that would be too large for a local etcd, and passes all else to the API server.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::HOST;
use serde_json::json;
use zonewise_builders::kubeconfig;
use zonewise_e2e::{Api, Rig, Server, ZONE};

/// Pods whose specs all differ, as each has a claim of its own.
#[derive(Clone, Copy)]
pub struct Pods {
    pub count: usize,
    pub kilobytes: usize,
    /// What their required node affinity lists.
    pub zones: &'static [&'static str],
    /// How many share one StatefulSet.
    pub per_owner: usize,
}

impl Pods {
    /// One pod, with `@pod` and `@owner` to fill in.
    fn template(&self) -> String {
        let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": self.zones}]});
        let variable = |index| json!({"name": format!("SETTING_{index}"), "value": "x".repeat(970)});
        json!({
            "metadata": {
                "name": "db-@pod", "namespace": "default", "labels": {"statefulset.kubernetes.io/pod-name": "db-@pod"},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db-@owner", "controller": true}],
            },
            "spec": {
                "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
                "containers": [{"name": "main", "image": "db", "env": Vec::from_iter((0..self.kilobytes).map(variable))}],
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-@pod"}}],
            },
        })
        .to_string()
    }
}

#[derive(Clone)]
struct Shared {
    pods: Pods,
    upstream: kube::Client,
    full_reads: Arc<AtomicUsize>,
}

pub struct PodPages {
    pub kubeconfig: PathBuf,
    full_reads: Arc<AtomicUsize>,
    _server: Server,
}

impl PodPages {
    pub async fn start(rig: &Rig, pods: Pods) -> Result<Self> {
        let upstream = Api::connect(&rig.kubeconfig).await?.client();
        let namespace = upstream.default_namespace().to_owned();
        let full_reads = Arc::<AtomicUsize>::default();
        let shared = Shared {
            pods,
            upstream,
            full_reads: full_reads.clone(),
        };
        let server = Server::start(Router::new().fallback(serve).with_state(shared)).await?;
        let config = kubeconfig(&json!({"server": server.url()}), &json!({}), &namespace);
        let kubeconfig = rig.plane.dir().join("pod-pages.kubeconfig");
        std::fs::write(&kubeconfig, config.to_string())?;
        Ok(Self {
            kubeconfig,
            full_reads,
            _server: server,
        })
    }

    /// How often the last page has been sent.
    pub fn full_reads(&self) -> usize {
        self.full_reads.load(Ordering::Relaxed)
    }
}

async fn serve(State(shared): State<Shared>, request: Request) -> Response {
    if request.uri().path() == "/api/v1/pods" {
        return page(shared, request.uri().query().unwrap_or_default());
    }
    let forwarded = async {
        let (mut head, body) = request.into_parts();
        head.headers.remove(HOST);
        let request = Request::from_parts(head, to_bytes(body, usize::MAX).await?.into());
        anyhow::Ok(shared.upstream.send(request).await?.map(Body::new))
    };
    forwarded
        .await
        .unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response())
}

fn page(Shared { pods, full_reads, .. }: Shared, query: &str) -> Response {
    let number = |key: &str| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix(key)?.parse::<usize>().ok())
    };
    let start = number("continue=").unwrap_or(0);
    let end = pods.count.min(start + number("limit=").unwrap_or(pods.count));
    let token = if end < pods.count {
        end.to_string()
    } else {
        String::new()
    };
    let head =
        format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{{"continue":"{token}"}},"items":["#);
    let template = pods.template();
    let items = stream::iter(start..end).map(move |index| {
        if index + 1 == pods.count {
            full_reads.fetch_add(1, Ordering::Relaxed);
        }
        let pod = template
            .replace("@pod", &index.to_string())
            .replace("@owner", &(index / pods.per_owner).to_string());
        if index == start { pod } else { format!(",{pod}") }
    });
    let parts = stream::iter([head])
        .chain(items)
        .chain(stream::iter(["]}".to_owned()]));
    Body::from_stream(parts.map(Ok::<_, Infallible>)).into_response()
}
