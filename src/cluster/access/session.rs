//! Keeps a login's credentials fresh, with one renewal for all the requests that wait for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::config::AuthInfo;
use tokio::sync::Mutex;

use super::credentials::Credentials;
use super::login::Login;

/// For this long, a failed renewal is the answer to every request.
const FAILURE_STANDS: Duration = Duration::from_secs(1);

/// Why a request was not sent.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoCredentials(String);

impl NoCredentials {
    pub fn because(error: &(dyn std::error::Error + 'static)) -> Self {
        Self(crate::one_line(error))
    }
}

#[derive(Clone)]
pub struct Session(Arc<Mutex<SignedIn>>);

struct SignedIn {
    login: Login,
    credentials: Arc<Credentials>,
    is_refused: bool,
    failure: Option<(Instant, NoCredentials)>,
}

impl Session {
    /// Also gives the first credentials.
    pub fn start(user: &AuthInfo) -> Result<(Self, Arc<Credentials>)> {
        let (login, credentials) = Login::start(user)?;
        let credentials = Arc::new(credentials);
        let state = SignedIn {
            login,
            credentials: credentials.clone(),
            is_refused: false,
            failure: None,
        };
        Ok((Self(Arc::new(Mutex::new(state))), credentials))
    }

    pub async fn credentials(&self) -> Result<Arc<Credentials>, NoCredentials> {
        let mut state = self.0.clone().lock_owned().await;
        if !state.is_refused && !state.credentials.is_due() {
            return Ok(state.credentials.clone());
        }
        // In a task of its own, so that a request that gives up never leaves it half done.
        tokio::spawn(async move { state.renew().await })
            .await
            .map_err(|error| NoCredentials::because(&error))?
    }

    /// Has credentials that the server refused renewed, unless that has been done already.
    pub async fn refuse(&self, refused: &Arc<Credentials>) {
        let mut state = self.0.lock().await;
        state.is_refused |= Arc::ptr_eq(&state.credentials, refused);
    }
}

impl SignedIn {
    async fn renew(&mut self) -> Result<Arc<Credentials>, NoCredentials> {
        if let Some((at, failure)) = &self.failure
            && at.elapsed() < FAILURE_STANDS
        {
            return Err(failure.clone());
        }
        // Should this fail, refused credentials get another try: a 401 can be a passing fault of the server's.
        self.is_refused = false;
        match self.login.renew(&self.credentials).await {
            Ok(credentials) => {
                self.credentials = Arc::new(credentials);
                Ok(self.credentials.clone())
            }
            Err(error) => {
                let failure = NoCredentials::because(error.as_ref());
                self.failure = Some((Instant::now(), failure.clone()));
                Err(failure)
            }
        }
    }
}
