//! Asks an OpenID Connect issuer for new tokens.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode, Uri};
use kube::config::{AuthInfo, Cluster};
use serde::Deserialize;

use super::{CLIENT_ID, ISSUER_URL, REFRESH_TOKEN, Settings, Tokens};
use crate::cluster::access::credentials::Authorization;
use crate::cluster::access::{Transport, config_for, no_connection};
use crate::secret::Secret;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Issuer {
    token_endpoint: Endpoint,
}

struct Endpoint {
    transport: Transport,
    url: Uri,
}

/// An OAuth 2.0 error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error: String,
    error_description: String,
}

impl Issuer {
    pub async fn discover(settings: &Settings) -> Result<Self> {
        #[derive(Deserialize)]
        struct Metadata {
            token_endpoint: String,
        }
        let issuer = settings.require(ISSUER_URL)?.trim_end_matches('/');
        let discovery = Endpoint::new(&format!("{issuer}/.well-known/openid-configuration"), settings)?;
        let (status, body) = discovery.send(Request::builder(), String::new()).await?;
        ensure!(status.is_success(), "{} answered {status}", discovery.url);
        let metadata: Metadata = serde_json::from_slice(&body)
            .ok()
            .with_context(|| format!("{} names no token_endpoint", discovery.url))?;
        Ok(Self {
            token_endpoint: Endpoint::new(&metadata.token_endpoint, settings)?,
        })
    }

    /// Spends the refresh token.
    pub async fn refresh(&self, settings: &Settings) -> Result<Tokens> {
        let refresh_token = Secret::new(settings.require(REFRESH_TOKEN)?);
        let client_id = settings.require(CLIENT_ID)?;
        let client_secret = settings.get("client-secret");
        let escaped = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let basic = Authorization::basic(&escaped(client_id), &escaped(client_secret.unwrap_or_default()))?;
        let _client_secret = client_secret.map(Secret::new);

        let post = || {
            Request::builder()
                .method("POST")
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .header(ACCEPT, "application/json")
        };
        let grant = format!(
            "grant_type=refresh_token&refresh_token={}",
            escaped(refresh_token.expose())
        );
        // Some issuers want the client in the header and some in the form, and none says which.
        let in_header = post().header(AUTHORIZATION, &basic.header);
        let (mut status, mut body) = self.token_endpoint.send(in_header, grant.clone()).await?;
        if !status.is_success() {
            let secret = client_secret.map(|secret| format!("&client_secret={}", escaped(secret)));
            let form = format!(
                "{grant}&client_id={}{}",
                escaped(client_id),
                secret.unwrap_or_default()
            );
            (status, body) = self.token_endpoint.send(post(), form).await?;
        }
        if !status.is_success() {
            let refusal: Refusal = serde_json::from_slice(&body).unwrap_or_default();
            let words = format!("{status} {} {}", refusal.error, refusal.error_description);
            bail!("the issuer answered {}; log in again", words.trim_end());
        }
        let mut tokens: Tokens = serde_json::from_slice(&body)
            .ok()
            .context("the issuer's reply has no tokens")?;
        tokens.id_token.take_if(|token| token.is_empty());
        tokens.refresh_token.take_if(|token| token.is_empty());
        Ok(tokens)
    }
}

impl Endpoint {
    fn new(url: &str, settings: &Settings) -> Result<Self> {
        let no_url = || format!("{url} is no URL");
        let parsed: Uri = url.parse().with_context(no_url)?;
        let (scheme, authority) = parsed.scheme().zip(parsed.authority()).with_context(no_url)?;
        let setting = |key| settings.get(key).map(str::to_owned);
        let server = Cluster {
            server: Some(format!("{scheme}://{authority}")),
            certificate_authority: setting("idp-certificate-authority"),
            certificate_authority_data: setting("idp-certificate-authority-data"),
            ..Cluster::default()
        };
        Ok(Self {
            transport: Transport::new(config_for(&server, AuthInfo::default())?, PATIENCE)?,
            url: parsed,
        })
    }

    async fn send(&self, request: http::request::Builder, body: String) -> Result<(StatusCode, Vec<u8>)> {
        let request = request.uri(&self.url).body(body.into_bytes().into())?;
        let exchange = async {
            let (head, body) = self.transport.send(request).await?.into_parts();
            Ok((head.status, body.collect_bytes().await?.into()))
        };
        let server = format!("the issuer at {}", self.url);
        exchange
            .await
            .map_err(|error| anyhow!(no_connection(&server, &error, "kubectl get nodes")))
    }
}
