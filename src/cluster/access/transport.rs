//! Sends one request with the user's credentials, and takes them out of the reply if it is an error.
//!
//! kube is given no token, plugin or provider. It orders them otherwise than kubectl does, stores no
//! refreshed token, and puts a plugin's output in its errors.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use kube::client::Body;
use kube::config::AuthInfo;
use kube::{Client, Config};

use super::credentials::{ClientCertificate, Credentials};
use super::session::{NoCredentials, Session};
use super::tls;
use crate::secret::{self, Secret};

#[derive(Clone)]
pub struct Transport(Arc<Shared>);

struct Shared {
    config: Config,
    session: Session,
    pool: Mutex<Pool>,
    _secrets: Vec<Secret>,
}

/// Connections, and the plugin's certificate that they were made with.
struct Pool {
    client: Client,
    certificate: Option<ClientCertificate>,
}

impl Transport {
    /// It gives up on a connection after `patience` of silence. kube's default is never.
    pub fn new(mut config: Config, patience: Duration) -> Result<Self> {
        let secrets = secrets_in(&config);
        let (session, credentials) = Session::start(&config.auth_info)?;
        config.auth_info = AuthInfo {
            token: None,
            token_file: None,
            username: None,
            password: None,
            auth_provider: None,
            exec: None,
            ..config.auth_info
        };
        config.connect_timeout = Some(patience.min(Duration::from_secs(10)));
        config.read_timeout = Some(patience);
        config.write_timeout = Some(patience);
        config.reset_reader_on_write = true;
        config.default_retry = false;
        config.headers.push((
            USER_AGENT,
            HeaderValue::from_static(concat!("zonewise/", env!("CARGO_PKG_VERSION"))),
        ));
        let pool = Pool::new(&config, credentials.certificate.clone())?;
        Ok(Self(Arc::new(Shared {
            config,
            session,
            pool: Mutex::new(pool),
            _secrets: secrets,
        })))
    }

    /// Leaves the idle connections behind.
    #[cfg(feature = "controller")]
    pub fn reconnect(&self) -> Result<()> {
        let mut pool = self.0.pool.lock().expect("no holder panics");
        *pool = Pool::new(&self.0.config, pool.certificate.clone())?;
        Ok(())
    }

    /// After a 401, it tries once more if it can get other credentials.
    pub async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let session = &self.0.session;
        let again = copy(&request);
        let credentials = session.credentials().await?;
        let response = self.send_with(&credentials, request).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(again) = again
        {
            session.refuse(&credentials).await;
            let renewed = session.credentials().await?;
            if !renewed.show_the_same(&credentials) {
                return self.send_with(&renewed, again).await;
            }
        }
        Ok(response)
    }

    async fn send_with(
        &self,
        credentials: &Credentials,
        mut request: Request<Body>,
    ) -> kube::Result<Response<Body>> {
        if let Some(authorization) = &credentials.authorization {
            request
                .headers_mut()
                .insert(AUTHORIZATION, authorization.header.clone());
        }
        let client = self
            .client_for(credentials)
            .map_err(|error| NoCredentials::because(error.as_ref()))?;
        let response = client.send(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        // A gateway's error page may repeat the request's headers.
        let (mut head, body) = response.into_parts();
        let words = secret::redact(&String::from_utf8_lossy(&body.collect_bytes().await?));
        head.headers.remove(CONTENT_LENGTH);
        Ok(Response::from_parts(head, words.into_bytes().into()))
    }

    fn client_for(&self, credentials: &Credentials) -> Result<Client> {
        let mut pool = self.0.pool.lock().expect("no holder panics");
        if pool.certificate != credentials.certificate {
            *pool = Pool::new(&self.0.config, credentials.certificate.clone())?;
        }
        Ok(pool.client.clone())
    }
}

impl Pool {
    fn new(config: &Config, certificate: Option<ClientCertificate>) -> Result<Self> {
        let mut config = config.clone();
        if let Some(ClientCertificate { chain, key }) = &certificate {
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(chain));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key.expose()).into());
        }
        let client = Client::try_from(config)
            .map_err(|error| tls::explain_own_certificate(&error))
            .context("cannot set up the connection")?;
        Ok(Self { client, certificate })
    }
}

impl From<NoCredentials> for kube::Error {
    fn from(error: NoCredentials) -> Self {
        Self::Service(Box::new(error))
    }
}

/// `None` where the body is a stream.
pub fn copy(request: &Request<Body>) -> Option<Request<Body>> {
    let mut copy = Request::new(request.body().try_clone()?);
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    *copy.extensions_mut() = request.extensions().clone();
    Some(copy)
}

/// Those that are not the user's: passwords in URLs, and headers such as Nomad's token.
fn secrets_in(config: &Config) -> Vec<Secret> {
    fn password(url: &Uri) -> Option<&str> {
        let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
        Some(login.split_once(':')?.1)
    }
    let urls = config.proxy_url.iter().chain([&config.cluster_url]);
    let headers = config.headers.iter().filter(|(_, value)| value.is_sensitive());
    urls.filter_map(password)
        .chain(headers.filter_map(|(_, value)| value.to_str().ok()))
        .map(Secret::new)
        .collect()
}
