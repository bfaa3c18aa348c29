//! Plays a webhook on loopback. It answers only while its Deployment has a ready pod.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{Path, State};
use axum::routing::post;
use axum::serve::Listener;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use http::{HeaderName, StatusCode};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;
use zonewise_builders::manifest;
use zonewise_builders::read::{items, text};
use zonewise_e2e::{Api, ControlPlane};

pub struct Webhook {
    address: std::net::SocketAddr,
    authority: String,
    _server: JoinSet<std::io::Result<()>>,
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = std::net::SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.0.local_addr()
    }
}

impl Webhook {
    /// It borrows the API server's certificate, which is good for loopback.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let bundle = plane.ca_file();
        let chain = CertificateDer::pem_file_iter(&bundle)?.collect::<Result<_, _>>()?;
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(bundle.with_extension("key"))?)?;
        let listener = Tls(TcpListener::bind("127.0.0.1:0").await?, Arc::new(config).into());
        let (address, mut server) = (listener.local_addr()?, JoinSet::new());
        let routes = axum::Router::new()
            .route("/{app}", post(review))
            .with_state(plane.api.clone());
        server.spawn(axum::serve(listener, routes).into_future());
        Ok(Self {
            address,
            authority: BASE64_STANDARD.encode(std::fs::read(bundle)?),
            _server: server,
        })
    }

    /// Gives the configuration this server's address, in place of the Service that it names.
    pub fn serving(&self, configuration: &Value) -> Value {
        let mut configuration = configuration.clone();
        let client = &mut configuration["webhooks"][0]["clientConfig"];
        let url = format!("https://{}/{}", self.address, text(&client["service"]["name"]));
        *client = json!({"url": url, "caBundle": self.authority});
        configuration
    }
}

/// Puts the Service back into a dump.
pub fn restore(dump: &mut Value, configuration: &Value) -> Result<()> {
    let client = &configuration["webhooks"][0]["clientConfig"];
    let app = text(&client["service"]["name"]);
    let objects = dump["items"].as_array_mut().context("a list")?;
    let dumped = objects
        .iter_mut()
        .find(|object| object["kind"] == configuration["kind"]);
    dumped.context("the configuration was not dumped")?["webhooks"][0]["clientConfig"] = client.clone();
    objects.push(manifest(
        "Service",
        &format!("default/{app}"),
        json!({"selector": {"app": app}}),
    ));
    Ok(())
}

async fn review(
    State(api): State<Api>,
    Path(app): Path<String>,
    body: String,
) -> Result<([(HeaderName, &'static str); 1], String), StatusCode> {
    let pods = api
        .list(&format!("/api/v1/pods?labelSelector=app%3D{app}"))
        .await
        .unwrap_or_default();
    let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    let serves = |pod: &Value| {
        pod["metadata"]["deletionTimestamp"].is_null() && items(&pod["status"]["conditions"]).any(is_ready)
    };
    let mut review: Value = serde_json::from_str(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    review["response"] = json!({"uid": review["request"].take()["uid"], "allowed": true});
    pods.iter()
        .any(serves)
        .then(|| ([(CONTENT_TYPE, "application/json")], review.to_string()))
        .ok_or(StatusCode::SERVICE_UNAVAILABLE)
}
