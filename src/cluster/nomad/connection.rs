//! Reaches Nomad's HTTP API as its own command line does. It can only read.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use k8s_openapi::ByteString;
use kube::Client;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cluster::access;
use crate::cluster::saved::text;

const USUAL_ADDRESS: &str = "http://127.0.0.1:4646";
const PATIENCE: Duration = Duration::from_secs(30);

/// kube's client has the TLS, proxies, compression and retries that this needs, so there is no second one.
pub struct Connection {
    client: Client,
    /// Without any password.
    address: String,
    region: Option<String>,
}

pub enum Reply<T> {
    Found(T),
    NotFound,
    /// With Nomad's words.
    Denied(String),
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// One segment of a path, or one value of a query.
pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

impl Connection {
    pub fn from_environment() -> Result<Self> {
        let address = variable("NOMAD_ADDR").unwrap_or_else(|| USUAL_ADDRESS.into());
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        ensure!(
            matches!(scheme, "http" | "https"),
            "NOMAD_ADDR must start with http:// or https://"
        );
        let (login, host) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(login, host)| (Some(login.to_owned()), host));
        let address = format!("{scheme}://{}", host.trim_end_matches('/'));
        let login = variable("NOMAD_HTTP_AUTH").or(login);
        let login = login
            .as_deref()
            .map(|login| login.split_once(':').unwrap_or((login, "")));

        let cluster = json!({
            "server": address,
            "certificate-authority-data": authorities()?.map(ByteString),
            "tls-server-name": variable("NOMAD_TLS_SERVER_NAME"),
            "insecure-skip-tls-verify": variable("NOMAD_SKIP_VERIFY").is_some_and(|skip| matches!(skip.to_lowercase().as_str(), "1" | "t" | "true")),
        });
        let user = json!({
            "client-certificate-data": file_in("NOMAD_CLIENT_CERT")?.map(ByteString),
            "client-key-data": file_in("NOMAD_CLIENT_KEY")?.map(ByteString),
            "username": login.map(|(user, _)| user),
            "password": login.map(|(_, password)| password),
        });
        let unusable = "cannot use NOMAD_ADDR, NOMAD_CACERT, NOMAD_CLIENT_CERT or NOMAD_CLIENT_KEY";
        let mut config = access::config_for(&serde_json::from_value(cluster)?, serde_json::from_value(user)?)
            .context(unusable)?;
        if let Some(token) = variable("NOMAD_TOKEN") {
            let mut token = HeaderValue::from_str(token.trim()).context("NOMAD_TOKEN is not a token")?;
            token.set_sensitive(true);
            config
                .headers
                .push((HeaderName::from_static("x-nomad-token"), token));
        }
        let client = access::client(config, PATIENCE).context(unusable)?;
        Ok(Self {
            client,
            address,
            region: variable("NOMAD_REGION"),
        })
    }

    /// `path` is under `/v1/`, and has a query, be it an empty one.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Reply<T>> {
        let region = self
            .region
            .as_deref()
            .map(|region| format!("&region={}", escaped(region)))
            .unwrap_or_default();
        let request = http::Request::get(format!("/v1/{path}{region}")).body(kube::client::Body::empty())?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head.status, body.collect().await?.to_bytes()))
        };
        let (status, body) = exchange.await.map_err(|error| {
            let server = format!("Nomad at {}", self.address);
            anyhow!(access::no_connection(&server, &error, "nomad node status"))
        })?;
        let words = || first_line(&String::from_utf8_lossy(&body));
        let resource = path.split('?').next().unwrap_or_default();
        match status {
            StatusCode::OK => serde_json::from_slice(&body)
                .map(Reply::Found)
                .map_err(|error| text::without_values(&error))
                .with_context(|| format!("{}/v1/{resource} is not what Nomad answers", self.address)),
            StatusCode::NOT_FOUND => Ok(Reply::NotFound),
            StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED => Ok(Reply::Denied(words())),
            _ => bail!("Nomad answered {status} for {resource}: {}", words()),
        }
    }
}

fn first_line(reply: &str) -> String {
    reply
        .lines()
        .next()
        .unwrap_or_default()
        .chars()
        .take(200)
        .collect()
}

fn file_in(name: &str) -> Result<Option<Vec<u8>>> {
    variable(name)
        .map(|path| std::fs::read(&path).with_context(|| format!("{name}: {path}")))
        .transpose()
}

fn authorities() -> Result<Option<Vec<u8>>> {
    let Some(folder) = variable("NOMAD_CAPATH").filter(|_| variable("NOMAD_CACERT").is_none()) else {
        return file_in("NOMAD_CACERT");
    };
    let read = || -> std::io::Result<Vec<Vec<u8>>> {
        let paths = std::fs::read_dir(&folder)?
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<Vec<_>>>()?;
        paths
            .into_iter()
            .filter(|path| path.is_file())
            .map(std::fs::read)
            .collect()
    };
    Ok(Some(
        read()
            .with_context(|| format!("NOMAD_CAPATH: {folder}"))?
            .join(&b'\n'),
    ))
}
