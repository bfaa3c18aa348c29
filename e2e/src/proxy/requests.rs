//! The API's faults, in an HTTP server.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http::{StatusCode, Uri};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Seen;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum NodeWatch {
    #[default]
    Flowing,
    Withheld,
    Expired,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Faults {
    /// Every request gets a 429, with this many seconds in `Retry-After`.
    pub throttled: Option<u32>,
    pub latency: Duration,
    pub holding_pod_lists: bool,
    /// Patches wait if their node's name starts with this.
    pub held_nodes: Option<&'static str>,
    pub holding_leases: bool,
    pub patch_delay: Duration,
    pub node_watch: NodeWatch,
    pub held_page_size: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Upstream {
    pub client: kube::Client,
    pub faults: watch::Sender<Faults>,
    pub seen: Arc<Mutex<Vec<Seen>>>,
}

pub(super) async fn serve(State(upstream): State<Upstream>, request: Request) -> Response {
    // A request that has reached a server can take effect although its client has gone.
    let answered = tokio::spawn(async move { upstream.answer(request).await }).await;
    answered
        .unwrap_or_else(|panic| Err(panic.into()))
        .unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response())
}

impl Upstream {
    async fn answer(&self, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await?;
        let seen = Seen {
            at: Instant::now(),
            method: head.method.clone(),
            uri: head.uri.clone(),
            user_agent: head
                .headers
                .get(USER_AGENT)
                .and_then(|agent| agent.to_str().ok())
                .map(String::from),
            landed: Arc::default(),
        };
        self.seen.lock().expect("no holder panics").push(seen.clone());

        let mut changes = self.faults.subscribe();
        let faults = *changes.borrow();
        if let Some(seconds) = faults.throttled {
            let headers = [
                (RETRY_AFTER, seconds.to_string()),
                (CONTENT_TYPE, "application/json".to_owned()),
            ];
            let body = failure(
                429,
                "TooManyRequests",
                "Too many requests, please try again later.",
            );
            return Ok((StatusCode::TOO_MANY_REQUESTS, headers, body.to_string()).into_response());
        }
        if !faults.latency.is_zero() {
            tokio::time::sleep(faults.latency).await;
        }
        if seen.is_pod_list() {
            changes.wait_for(|faults| !faults.holding_pod_lists).await?;
        }
        if seen.is_node_patch() {
            tokio::time::sleep(faults.patch_delay).await;
            let node = seen.uri.path().trim_start_matches("/api/v1/nodes/");
            let is_held = |faults: &Faults| faults.held_nodes.is_some_and(|start| node.starts_with(start));
            changes.wait_for(|faults| !is_held(faults)).await?;
        }
        if seen.is_about_lease() {
            changes.wait_for(|faults| !faults.holding_leases).await?;
        }
        if seen.is_node_list() {
            if faults.node_watch == NodeWatch::Expired {
                self.faults
                    .send_modify(|faults| faults.node_watch = NodeWatch::Flowing);
            }
            if seen.is_later_page() {
                changes.wait_for(|faults| faults.held_page_size.is_none()).await?;
            } else if let Some(size) = faults.held_page_size {
                head.uri = with_page_size(&head.uri, size)?;
            }
        }

        head.headers.remove(HOST);
        let response = self
            .client
            .send(Request::from_parts(head, body.into()))
            .await?
            .map(Body::new);
        seen.landed.get_or_init(Instant::now);
        let is_watching = seen.is_node_watch() && response.status().is_success();
        Ok(if is_watching {
            response.map(|events| gate(events, changes))
        } else {
            response
        })
    }
}

/// Also drops `resourceVersion`, with which the API server may ignore the limit.
fn with_page_size(uri: &Uri, size: usize) -> Result<Uri> {
    let is_kept = |pair: &&str| !pair.starts_with("limit=") && !pair.starts_with("resourceVersion");
    let kept: Vec<&str> = uri
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(is_kept)
        .collect();
    Ok(format!("{}?limit={size}&{}", uri.path(), kept.join("&")).parse()?)
}

/// Passes a watch on in whole events, so that a 410 never lands in the middle of one.
fn gate(events: Body, faults: watch::Receiver<Faults>) -> Body {
    let lines = events
        .into_data_stream()
        .map_err(std::io::Error::other)
        .into_async_read()
        .lines();
    Body::from_stream(stream::unfold(Some((lines, faults)), |state| async move {
        let (mut lines, mut faults) = state?;
        loop {
            let node_watch = faults.borrow_and_update().node_watch;
            if node_watch == NodeWatch::Expired {
                let gone =
                    json!({"type": "ERROR", "object": failure(410, "Expired", "too old resource version")});
                return Some((Ok(format!("{gone}\n")), None));
            }
            tokio::select! {
                biased;
                changed = faults.changed() => changed.ok()?,
                line = lines.next(), if node_watch == NodeWatch::Flowing => {
                    return Some((line?.map(|line| line + "\n"), Some((lines, faults))));
                }
            }
        }
    }))
}

fn failure(code: u16, reason: &str, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}
