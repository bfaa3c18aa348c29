//! A client for the API server that waits for a slow one, honours `Retry-After`, and recovers from
//! connections that die without a word.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::header::RETRY_AFTER;
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use crate::cluster::access;

/// The server ends a watch after this long, so any longer silence means a dead connection.
pub const WATCH_SECONDS: u32 = 40;
/// Above a watch's length, and above the 30 s that admission webhooks may take.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(44);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    config: Config,
    longest_silence: Duration,
    pool: watch::Sender<Pool>,
    not_before: watch::Sender<Instant>,
}

#[derive(Clone)]
struct Pool {
    client: Client,
    created: Instant,
}

impl Pool {
    fn new(config: &Config, longest_silence: Duration) -> Result<Self> {
        Ok(Self {
            client: access::client(config.clone(), longest_silence)?,
            created: Instant::now(),
        })
    }
}

impl Connection {
    pub fn new(mut config: Config, longest_silence: Duration) -> Result<Self> {
        // kube would retry for minutes, with a patch that has gone stale or a Lease that has been lost.
        config.default_retry = false;
        let pool = watch::Sender::new(Pool::new(&config, longest_silence)?);
        Ok(Self(Arc::new(Shared {
            config,
            longest_silence,
            pool,
            not_before: watch::Sender::new(Instant::now()),
        })))
    }

    pub fn client(&self) -> Client {
        let connection = self.clone();
        let send = move |request| {
            let connection = connection.clone();
            async move {
                let (response, pool_created) = connection.send(request).await?;
                let notice_silence = move |error| connection.replace_pool_if_silent(error, pool_created);
                Ok::<_, kube::Error>(response.map(|body| body.map_err(notice_silence)))
            }
        };
        Client::new(tower::service_fn(send), &self.0.config.default_namespace)
    }

    /// Returns once the last `Retry-After` has passed.
    pub async fn ready(&self) {
        while let Some(later) = { Some(*self.0.not_before.borrow()).filter(|at| *at > Instant::now()) } {
            sleep_until(later).await;
        }
    }

    async fn send(&self, request: Request<Body>) -> kube::Result<(Response<Body>, Instant)> {
        self.ready().await;
        let pool = self.0.pool.borrow().clone();
        let sent = pool.client.send(request).await;
        let response = sent.map_err(|error| self.replace_pool_if_silent(error, pool.created))?;
        if let Some(delay) = retry_after(&response) {
            self.0
                .not_before
                .send_modify(|at| *at = (*at).max(Instant::now() + delay));
        }
        Ok((response, pool.created))
    }

    /// Where one connection has gone silent, as when a NAT loses its table, the idle ones have too.
    /// Each would otherwise take a timeout of its own to find out.
    fn replace_pool_if_silent(&self, error: kube::Error, pool_created: Instant) -> kube::Error {
        if is_timeout(&error) && self.0.pool.borrow().created == pool_created {
            match Pool::new(&self.0.config, self.0.longest_silence) {
                Ok(pool) => drop(self.0.pool.send_replace(pool)),
                Err(error) => warn!("cannot replace silent connections: {error:#}"),
            }
        }
        error
    }
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
}

fn is_timeout(error: &kube::Error) -> bool {
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    causes.any(|cause| {
        cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|io| io.kind() == std::io::ErrorKind::TimedOut)
    })
}
