//! Chooses, as kubectl does, among the ways to log in that a kubeconfig's user has.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig};
use secrecy::{ExposeSecret, SecretString};

use super::credentials::{Authorization, Credentials};
use super::{exec, oidc};

/// The kubelet replaces a pod's token well before it expires.
const TOKEN_FILE_PERIOD: Duration = Duration::from_secs(60);

pub enum Login {
    Fixed,
    TokenFile(String),
    Exec(Box<ExecConfig>),
    Oidc(oidc::Provider),
}

impl Login {
    /// Also gives the first credentials, for which it runs any exec plugin.
    pub fn start(user: &AuthInfo) -> Result<(Self, Credentials)> {
        let token = exposed(&user.token).filter(|token| !token.trim().is_empty());
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        ensure!(
            user.username.is_none() || (token.is_none() && user.token_file.is_none()),
            "the user has both a token and a username; keep one"
        );
        ensure!(
            user.exec.is_none() || user.auth_provider.is_none(),
            "the user has both an exec plugin and an auth-provider; keep one"
        );

        if let Some(path) = &user.token_file {
            let authorization = match (read_token(path), token) {
                (Err(_), Some(token)) => Authorization::bearer(token)?,
                (read, _) => read?,
            };
            return Ok((
                Self::TokenFile(path.clone()),
                until_next_read(Some(authorization)),
            ));
        }
        if let Some(token) = token {
            return Ok((Self::Fixed, Credentials::of(Authorization::bearer(token)?)));
        }
        if let Some(username) = &user.username {
            let basic = Authorization::basic(username, exposed(&user.password).unwrap_or_default())?;
            return Ok((Self::Fixed, Credentials::of(basic)));
        }
        match (&user.auth_provider, &user.exec) {
            (Some(provider), _) if provider.name == oidc::NAME => {
                let (provider, credentials) = oidc::Provider::new(provider)?;
                Ok((Self::Oidc(provider), credentials))
            }
            (Some(provider), _) => bail!(
                "kubectl no longer has the auth-provider {}, and neither does zonewise; use your cloud's exec plugin",
                provider.name
            ),
            (None, Some(plugin)) if !has_certificate => {
                Ok((Self::Exec(Box::new(plugin.clone())), exec::run(plugin)?))
            }
            (None, _) => Ok((Self::Fixed, Credentials::default())),
        }
    }

    pub async fn renew(&self, old: &Credentials) -> Result<Credentials> {
        match self {
            Self::Fixed => Ok(old.clone()),
            // Some set-ups remove the file once it has been read.
            Self::TokenFile(path) => Ok(until_next_read(
                read_token(path).ok().or_else(|| old.authorization.clone()),
            )),
            Self::Exec(plugin) => {
                let plugin = plugin.clone();
                tokio::task::spawn_blocking(move || exec::run(&plugin)).await?
            }
            Self::Oidc(provider) => provider.renew().await,
        }
    }
}

fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}

fn read_token(path: &str) -> Result<Authorization> {
    let read = || Authorization::bearer(&std::fs::read_to_string(path)?);
    read().with_context(|| format!("cannot use the token file {path}"))
}

fn until_next_read(authorization: Option<Authorization>) -> Credentials {
    Credentials {
        authorization,
        certificate: None,
        renew_at: Some(Timestamp::now() + TOKEN_FILE_PERIOD),
    }
}
