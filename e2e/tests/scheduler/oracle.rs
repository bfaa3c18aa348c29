//! Asks kube-scheduler where each pending pod could go.
//!
//! A filter extender is shown exactly the nodes that passed the built-in filters. This one records them
//! and refuses them all, so nothing binds and no verdict depends on another.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::post;
use serde_json::{Value, json};
use zonewise_e2e::{ControlPlane, Server, eventually_some};

#[derive(Debug)]
pub struct Verdict {
    /// Sorted node names.
    pub fits: Vec<String>,
    /// What the scheduler wrote on the pod.
    pub message: String,
}

type Shown = Arc<Mutex<BTreeMap<String, Vec<String>>>>;

/// The verdicts on all pending pods, by `namespace/name`.
///
/// Each call starts its own scheduler. That fills its caches before it judges a pod, whereas a running one
/// may hear of the pod before it hears of the pod's volume.
pub async fn verdicts(plane: &ControlPlane) -> Result<BTreeMap<String, Verdict>> {
    let shown = Shown::default();
    let extender = Server::start(
        Router::new()
            .route("/filter", post(filter))
            .with_state(shown.clone()),
    )
    .await?;
    let _scheduler = plane
        .start_scheduler(json!({
            "percentageOfNodesToScore": 100,
            "extenders": [{"urlPrefix": extender.url(), "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"}],
            // Preemption would nominate nodes, and a nominated pod counts against the others.
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        }))
        .await?;

    // With no feasible node the extender is never called, so only the pod's condition shows that it was judged.
    let messages: Vec<(String, String)> =
        eventually_some("the scheduler has refused every pod", async || {
            let pods = plane
                .api
                .list("/api/v1/pods?fieldSelector=spec.nodeName%3D")
                .await?;
            Ok(pods.iter().map(|pod| Some((id(pod), refusal(pod)?))).collect())
        })
        .await?;

    let mut shown = shown.lock().expect("no handler panics");
    let verdict = |(pod, message): (String, String)| {
        let fits = shown.remove(&pod).unwrap_or_default();
        (pod, Verdict { fits, message })
    };
    Ok(messages.into_iter().map(verdict).collect())
}

async fn filter(State(shown): State<Shown>, body: Bytes) -> String {
    let request: Value = serde_json::from_slice(&body).expect("the scheduler sends JSON");
    let mut nodes: Vec<String> = serde_json::from_value(request["NodeNames"].clone()).expect("node names");
    nodes.sort();
    shown
        .lock()
        .expect("no handler panics")
        .insert(id(&request["Pod"]), nodes);
    json!({"NodeNames": []}).to_string()
}

fn id(pod: &Value) -> String {
    let field = |name: &str| pod["metadata"][name].as_str().unwrap_or_default();
    format!("{}/{}", field("namespace"), field("name"))
}

fn refusal(pod: &Value) -> Option<String> {
    let conditions = pod["status"]["conditions"].as_array()?;
    let scheduled = conditions
        .iter()
        .find(|condition| condition["type"] == "PodScheduled")?;
    Some(scheduled["message"].as_str()?.to_owned())
}
