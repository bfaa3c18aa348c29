//! The `oidc` auth-provider.
//!
//! An issuer may take each refresh token only once, and kubectl shares ours. So none is spent until it is
//! certain that its successor can be stored.

mod edit;
mod issuer;
mod lock;
mod store;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;
use kube::config::AuthProviderConfig;
use serde::Deserialize;

use super::credentials::{Authorization, Credentials, EXPIRY_MARGIN};
use issuer::Issuer;
pub use lock::{finish_before_signals, finish_storing};
pub use store::Store;

pub const NAME: &str = "oidc";
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const ISSUER_URL: &str = "idp-issuer-url";
const CLIENT_ID: &str = "client-id";

/// The provider's `config`.
#[derive(Deserialize)]
struct Settings(HashMap<String, String>);

/// What an issuer gives for a refresh token.
#[derive(Deserialize)]
struct Tokens {
    id_token: Option<String>,
    refresh_token: Option<String>,
}

pub struct Provider {
    store: Store,
    first: Settings,
}

impl Provider {
    /// Also gives the first credentials, which may be due for renewal at once.
    pub fn new(provider: &AuthProviderConfig) -> Result<(Self, Credentials)> {
        let first = Settings(provider.config.clone());
        let credentials = first.unexpired()?.unwrap_or_else(|| Credentials {
            renew_at: Some(Timestamp::MIN),
            ..Credentials::default()
        });
        let store = Store::noted_in(provider)?;
        Ok((Self { store, first }, credentials))
    }

    /// Boxed, as the issuer is reached by the same `Transport` type that calls this.
    pub fn renew(&self) -> BoxFuture<'_, Result<Credentials>> {
        Box::pin(async { self.refresh().await.context("cannot refresh the OIDC id-token") })
    }

    async fn refresh(&self) -> Result<Credentials> {
        // kubectl, or another zonewise, may have done it since the file was last read.
        let settings = self.stored()?;
        if let Some(credentials) = settings.unexpired()? {
            return Ok(credentials);
        }
        settings.require(REFRESH_TOKEN)?;
        // kubectl fails on a held lock, so this is done before it is taken.
        let issuer = Issuer::discover(&settings).await?;

        let reservation = self.store.reserve().await?;
        let settings = self.stored()?;
        if let Some(credentials) = settings.unexpired()? {
            return Ok(credentials);
        }
        let tokens = issuer.refresh(&settings).await?;
        reservation.store(&tokens)?;

        let id_token = tokens
            .id_token
            .context("the issuer gave no ID token; log in again, with the scope `openid`")?;
        Ok(Credentials::of(Authorization::bearer(&id_token)?).expiring(expiry(&id_token)?))
    }

    fn stored(&self) -> Result<Settings> {
        let settings = self.store.read()?;
        ensure!(
            [ISSUER_URL, CLIENT_ID]
                .into_iter()
                .all(|key| settings.get(key) == self.first.get(key)),
            "the kubeconfig's user now has another issuer or client; start zonewise again"
        );
        Ok(settings)
    }
}

impl Settings {
    fn get(&self, key: &str) -> Option<&str> {
        self.0
            .get(key)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    fn require(&self, key: &str) -> Result<&str> {
        self.get(key)
            .with_context(|| format!("the kubeconfig's user has no {key}; log in again"))
    }

    fn unexpired(&self) -> Result<Option<Credentials>> {
        let Some(token) = self.get(ID_TOKEN) else {
            return Ok(None);
        };
        let expiry = expiry(token)?;
        let credentials = Credentials::of(Authorization::bearer(token)?).expiring(expiry);
        Ok((Timestamp::now() + EXPIRY_MARGIN < expiry).then_some(credentials))
    }
}

fn expiry(id_token: &str) -> Result<Timestamp> {
    #[derive(Deserialize)]
    struct Claims {
        #[serde(default)]
        exp: f64,
    }
    let read = || {
        let payload = id_token.split('.').nth(1)?.trim_end_matches('=');
        let claims: Claims = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
        Timestamp::from_second(claims.exp as i64).ok()
    };
    read().context("the OIDC id-token is not a JWT; log in again")
}
