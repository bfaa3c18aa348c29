//! `/healthz`, `/readyz` and `/metrics`. They share the controller's one thread, so a stalled
//! controller does not answer at all.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::{Metrics, WatchHealth};
use crate::controller::handle::IndexHandle;
use crate::controller::index::Index;
use crate::controller::leader::Gate;

/// Long enough that an API server's outage does not restart every replica at once.
const DEAD_AFTER: Duration = Duration::from_secs(300);
const UNREADY_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Server {
    pub index: IndexHandle,
    pub health: WatchHealth,
    pub metrics: Metrics,
    pub gate: Gate,
}

impl Server {
    /// Serves in a task of its own, so that probes are answered during shutdown too.
    pub async fn start(self, address: SocketAddr) -> Result<()> {
        let listener = tokio::net::TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; choose another --listen"))?;
        let routes = axum::Router::new()
            .route("/healthz", get(health))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        tokio::spawn(axum::serve(listener, routes.with_state(self)).into_future());
        Ok(())
    }

    fn watch_status(&self, limit: Duration) -> (StatusCode, String) {
        let down_for = self.health.down_for();
        if down_for < limit {
            return (StatusCode::OK, "ok\n".into());
        }
        (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the node watch has been down for {} s\n", down_for.as_secs()),
        )
    }
}

async fn health(State(server): State<Server>) -> impl IntoResponse {
    server.watch_status(DEAD_AFTER)
}

async fn readiness(State(server): State<Server>) -> impl IntoResponse {
    if server.index.read(Index::is_listed) {
        server.watch_status(UNREADY_AFTER)
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the nodes have not been listed yet\n".into(),
        )
    }
}

async fn metrics(State(server): State<Server>) -> impl IntoResponse {
    let text = server
        .index
        .read(|index| server.metrics.render(index, server.gate.is_open()));
    let content_type = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    text.map(|text| (content_type, text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
