//! The sources of a pod's credentials that are not STS: the Pod Identity agent and instance metadata.
//!
//! Like STS with a web identity, they sign the caller in to [`OTHER`]. Any other key is [`super::HOME`]'s, so
//! a right label on a node of [`OTHER`] shows that their credentials were used.

use axum::Router;
use axum::extract::State;
use axum::routing::{get, put};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use serde_json::json;

use super::SharedCloud;
use super::accounts::{OTHER, REGION_NAME, session_key};

pub const POD_IDENTITY_PATH: &str = "/v1/credentials";
const ROLES_PATH: &str = "/latest/meta-data/iam/security-credentials/";
const ROLE: &str = "node";
const METADATA_TOKEN: &str = "metadata-session";
const TTL_HEADER: &str = "x-aws-ec2-metadata-token-ttl-seconds";

type Reply = Result<String, StatusCode>;

pub(super) fn routes() -> Router<SharedCloud> {
    let metadata =
        |body: String| get(async move |headers: HeaderMap| require_session(&headers).map(|()| body));
    Router::new()
        .route(POD_IDENTITY_PATH, get(pod_identity))
        .route("/latest/api/token", put(start_session))
        .route("/latest/meta-data/placement/region", metadata(REGION_NAME.into()))
        .route(ROLES_PATH, metadata(ROLE.into()))
        .route(&format!("{ROLES_PATH}{ROLE}"), get(instance_profile))
}

async fn pod_identity(State(cloud): State<SharedCloud>, headers: HeaderMap) -> Reply {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    if cloud.lock().sign_in(token) {
        Ok(credentials())
    } else {
        Err(StatusCode::BAD_REQUEST)
    }
}

async fn instance_profile(State(cloud): State<SharedCloud>, headers: HeaderMap) -> Reply {
    require_session(&headers)?;
    cloud.lock().sign_ins += 1;
    Ok(credentials())
}

async fn start_session(headers: HeaderMap) -> Result<(HeaderMap, &'static str), StatusCode> {
    let ttl = headers.get(TTL_HEADER).ok_or(StatusCode::BAD_REQUEST)?;
    let mut reply = HeaderMap::new();
    reply.insert(TTL_HEADER, ttl.clone());
    Ok((reply, METADATA_TOKEN))
}

/// Only IMDSv2 is served, as on EKS nodes.
fn require_session(headers: &HeaderMap) -> Result<(), StatusCode> {
    match headers.get("x-aws-ec2-metadata-token") {
        Some(token) if token == METADATA_TOKEN => Ok(()),
        _ => Err(StatusCode::UNAUTHORIZED),
    }
}

fn credentials() -> String {
    let credentials = json!({
        "AccessKeyId": session_key(OTHER),
        "SecretAccessKey": "dummy",
        "Token": "dummy",
        "Expiration": "2100-01-01T00:00:00Z",
    });
    credentials.to_string()
}
