//! The reports' client, and any client's failures in words.

use std::time::Duration;

use anyhow::Result;
use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};
use kube::client::Body;
use kube::{Client, Config};

use super::session::NoCredentials;
use super::tls;
use super::transport::{self, Transport};
use crate::secret;

/// As many as kubectl makes.
const MOST_RETRIES: u32 = 10;
/// For a server that is busy, and does not say for how long.
const MOST_UNASKED_RETRIES: u32 = 3;
/// The server's words are of more use than a longer wait.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A client that tries again where the server asks it to. `patience` is for silence on a connection.
///
/// kube's `RetryPolicy` would wait out any `Retry-After`, however long, and never honours one on a 500.
pub fn client(config: Config, patience: Duration) -> Result<Client> {
    let namespace = config.default_namespace.clone();
    let transport = Transport::new(config, patience)?;
    let send = move |request| send_with_retries(transport.clone(), request);
    Ok(Client::new(tower::service_fn(send), namespace))
}

async fn send_with_retries(transport: Transport, mut request: Request<Body>) -> kube::Result<Response<Body>> {
    let mut retries = 0;
    loop {
        let again = transport::copy(&request);
        let response = transport.send(request).await?;
        let Some((again, wait)) = again.zip(wait_before_retry(&response, retries)) else {
            return Ok(response);
        };
        tokio::time::sleep(wait).await;
        request = again;
        retries += 1;
    }
}

fn wait_before_retry(response: &Response<Body>, retries: u32) -> Option<Duration> {
    let status = response.status();
    let is_passing = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
    let is_busy = matches!(status.as_u16(), 429 | 503 | 504);
    match retry_after(response) {
        Some(wait) => (is_passing && retries < MOST_RETRIES && wait <= LONGEST_WAIT).then_some(wait),
        None => (is_busy && retries < MOST_UNASKED_RETRIES).then_some(Duration::from_secs(1)),
    }
}

pub fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

/// The HTTP status of a failed call, if it got one.
pub fn status(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// A failed call in one line, with its cure.
pub fn explain(error: &kube::Error) -> String {
    secret::redact(&match error {
        kube::Error::Api(status) if status.code == 401 => {
            "the API server refused the credentials; log in again".into()
        }
        kube::Error::Api(status) if status.code == 403 => {
            format!("{}; grant that right with RBAC", status.message)
        }
        kube::Error::Api(status) => format!("{} (HTTP {})", status.message, status.code),
        kube::Error::Service(cause) if cause.is::<NoCredentials>() => cause.to_string(),
        other => no_connection("the API server", other, "kubectl get nodes"),
    })
}

/// `check` is a command that takes the same way to the server.
pub fn no_connection(server: &str, error: &kube::Error, check: &str) -> String {
    match tls::explain_server_certificate(error) {
        Some(fault) => format!("no connection to {server}: {fault}"),
        None => format!(
            "no connection to {server} ({}); check that `{check}` works",
            crate::one_line(error)
        ),
    }
}
