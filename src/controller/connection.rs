//! A client for the API server that waits for a slow one, honours `Retry-After`, and recovers from
//! connections that die without a word.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use crate::cluster::access::{self, Transport};

/// The server ends a watch after this long, so any longer silence means a dead connection.
pub const WATCH_SECONDS: u32 = 40;
/// Above a watch's length, and above the 30 s that admission webhooks may take.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(44);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    /// It makes no retries, which could carry a patch that has gone stale or a Lease that has been lost.
    transport: Transport,
    namespace: String,
    pool_created: watch::Sender<Instant>,
    not_before: watch::Sender<Instant>,
}

impl Connection {
    pub fn new(config: Config, longest_silence: Duration) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            namespace: config.default_namespace.clone(),
            transport: Transport::new(config, longest_silence)?,
            pool_created: watch::Sender::new(Instant::now()),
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
        Client::new(tower::service_fn(send), &self.0.namespace)
    }

    /// Returns once the last `Retry-After` has passed.
    pub async fn ready(&self) {
        while let Some(later) = { Some(*self.0.not_before.borrow()).filter(|at| *at > Instant::now()) } {
            sleep_until(later).await;
        }
    }

    async fn send(&self, request: Request<Body>) -> kube::Result<(Response<Body>, Instant)> {
        self.ready().await;
        let pool_created = *self.0.pool_created.borrow();
        let sent = self.0.transport.send(request).await;
        let response = sent.map_err(|error| self.replace_pool_if_silent(error, pool_created))?;
        if let Some(delay) = access::retry_after(&response) {
            self.0
                .not_before
                .send_modify(|at| *at = (*at).max(Instant::now() + delay.min(LONGEST_RETRY_AFTER)));
        }
        Ok((response, pool_created))
    }

    /// Where one connection has gone silent, as when a NAT loses its table, the idle ones have too.
    /// Each would otherwise take a timeout of its own to find out.
    fn replace_pool_if_silent(&self, error: kube::Error, pool_created: Instant) -> kube::Error {
        if is_timeout(&error) && *self.0.pool_created.borrow() == pool_created {
            match self.0.transport.reconnect() {
                Ok(()) => drop(self.0.pool_created.send_replace(Instant::now())),
                Err(error) => warn!("cannot replace silent connections: {error:#}"),
            }
        }
        error
    }
}

fn is_timeout(error: &kube::Error) -> bool {
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    causes.any(|cause| {
        cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|io| io.kind() == std::io::ErrorKind::TimedOut)
    })
}
