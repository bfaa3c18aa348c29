//! As much of a CSI node plugin as the kubelet needs to register one.
//!
//! Like the EBS and EFS drivers, it reports its zone's name under the standard zone key.

use std::collections::BTreeMap;
use std::fs;
use std::future::ready;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use zonewise_e2e::{ZONE, eventually_some};

pub const DRIVER: &str = "zonal.csi.example.com";
/// A flag for compression, and a length.
const GRPC_HEADER_BYTES: usize = 5;

#[derive(Clone, Message)]
struct PluginInfo {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, repeated, tag = "4")]
    supported_versions: Vec<String>,
}

#[derive(Clone, Message)]
pub struct RegistrationStatus {
    #[prost(bool, tag = "1")]
    pub registered: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Clone, Message)]
struct NodeInfo {
    #[prost(string, tag = "1")]
    node_id: String,
    #[prost(message, optional, tag = "3")]
    accessible_topology: Option<Topology>,
}

#[derive(Clone, Message)]
struct Topology {
    #[prost(btree_map = "string, string", tag = "1")]
    segments: BTreeMap<String, String>,
}

/// Dropping it takes the plugin off the node.
pub struct Plugin {
    /// What the kubelet said to the registration.
    pub status: RegistrationStatus,
    socket: String,
    _server: JoinSet<std::io::Result<()>>,
}

impl Plugin {
    pub async fn start(node: &str, zone: &str) -> Result<Self> {
        let plugin = PluginInfo {
            kind: "CSIPlugin".to_owned(),
            name: DRIVER.to_owned(),
            supported_versions: vec!["1.0.0".to_owned()],
        };
        let topology = Topology {
            segments: [(ZONE.to_owned(), zone.to_owned())].into(),
        };
        let node = NodeInfo {
            node_id: node.to_owned(),
            accessible_topology: Some(topology),
        };
        let (report, status) = watch::channel(None);
        let notify = async move |request: Bytes| {
            report.send_replace(request.get(GRPC_HEADER_BYTES..).map(RegistrationStatus::decode));
            reply(&())
        };
        let router = Router::new()
            .route(
                "/pluginregistration.Registration/GetInfo",
                post(async move || reply(&plugin)),
            )
            .route(
                "/pluginregistration.Registration/NotifyRegistrationStatus",
                post(notify),
            )
            .route("/csi.v1.Node/NodeGetInfo", post(async move || reply(&node)));

        // A new name each time, as the kubelet backs off from a socket that it has refused. It sends
        // the escaped path as the HTTP/2 authority, where our server takes a `%` only before an `@`.
        let socket = format!("/var/lib/kubelet/plugins_registry/{}@csi.sock", fastrand::u32(..));
        let mut server = JoinSet::new();
        server.spawn(axum::serve(UnixListener::bind(&socket)?, router).into_future());
        let status = eventually_some("the kubelet to judge the plugin", async || {
            Ok(status.borrow().clone())
        });
        Ok(Self {
            status: status.await?.context("the kubelet's verdict")?,
            socket,
            _server: server,
        })
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket);
    }
}

/// A successful unary gRPC reply.
fn reply(message: &impl Message) -> Response {
    let payload = message.encode_to_vec();
    let frame = [&[0][..], &(payload.len() as u32).to_be_bytes(), &payload].concat();
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from(0));
    let body = Full::new(Bytes::from(frame)).with_trailers(ready(Some(Ok(trailers))));
    ([(CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
}
