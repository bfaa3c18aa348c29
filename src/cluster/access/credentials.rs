//! What a request shows to say whose it is.

use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;

use crate::secret::Secret;

/// For the request's way to the server, and for a clock that is a little behind.
pub const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Credentials {
    pub authorization: Option<Authorization>,
    /// From an exec plugin. A kubeconfig's own never changes, so it stays in the `Config`.
    pub certificate: Option<ClientCertificate>,
    /// `None` keeps them until the server refuses them.
    pub renew_at: Option<Timestamp>,
}

#[derive(Clone, PartialEq)]
pub struct Authorization {
    pub header: HeaderValue,
    _secrets: Vec<Secret>,
}

/// Both parts are PEM.
#[derive(Clone, PartialEq)]
pub struct ClientCertificate {
    pub chain: String,
    pub key: Secret,
}

impl Credentials {
    pub fn of(authorization: Authorization) -> Self {
        Self {
            authorization: Some(authorization),
            ..Self::default()
        }
    }

    /// For credentials that have just been issued. If they seem to have expired already, asking again cannot help.
    pub fn expiring(self, expiry: Timestamp) -> Self {
        let times = [expiry.checked_sub(EXPIRY_MARGIN).unwrap_or(expiry), expiry];
        Self {
            renew_at: times.into_iter().find(|time| *time > Timestamp::now()),
            ..self
        }
    }

    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= Timestamp::now())
    }

    pub fn show_the_same(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.certificate == other.certificate
    }
}

impl Authorization {
    pub fn bearer(token: &str) -> Result<Self> {
        // Files and YAML blocks end in a newline.
        let token = token.trim();
        ensure!(!token.is_empty(), "the token is empty");
        ensure!(
            !token.contains(char::is_control),
            "the token has a line break or another control character in it"
        );
        Self::new("Bearer", token, None)
    }

    pub fn basic(username: &str, password: &str) -> Result<Self> {
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        Self::new("Basic", &encoded, Some(password))
    }

    fn new(scheme: &str, value: &str, password: Option<&str>) -> Result<Self> {
        let mut header = HeaderValue::try_from(format!("{scheme} {value}"))?;
        header.set_sensitive(true);
        Ok(Self {
            header,
            _secrets: password.into_iter().chain([value]).map(Secret::new).collect(),
        })
    }
}
