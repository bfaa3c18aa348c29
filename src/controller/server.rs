//! `/healthz`, `/readyz` and `/metrics`. They share the controller's one thread, so a stalled
//! controller does not answer at all.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::Context;

/// Long enough that an API server's outage does not restart every replica at once.
const DEAD_AFTER: Duration = Duration::from_secs(300);
const UNREADY_AFTER: Duration = Duration::from_secs(15);

pub async fn serve(context: &Arc<Context>) -> Result<()> {
    let Some(address) = context.settings.listen else { return Ok(()) };
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another --listen"))?;
    let routes = axum::Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    Ok(axum::serve(listener, routes.with_state(context.clone())).await?)
}

fn watch_health(context: &Context, limit: Duration) -> (StatusCode, String) {
    match context.clients.watch_silence() {
        silence if silence < limit => (StatusCode::OK, "ok\n".into()),
        silence => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the node watch has been down for {} s\n", silence.as_secs()),
        ),
    }
}

async fn health(State(context): State<Arc<Context>>) -> impl IntoResponse {
    watch_health(&context, DEAD_AFTER)
}

async fn readiness(State(context): State<Arc<Context>>) -> impl IntoResponse {
    match context.fleet().is_listed() {
        true => watch_health(&context, UNREADY_AFTER),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the nodes have not been listed yet\n".into()),
    }
}

async fn metrics(State(context): State<Arc<Context>>) -> impl IntoResponse {
    let text = context.metrics.render(&context.fleet(), context.gate.is_open());
    let content_type = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    text.map(|text| (content_type, text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
