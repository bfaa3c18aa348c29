//! Every write passes here, so that there is never more than one writer.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::RwLock;
use tokio::time::{Instant, timeout, timeout_at};

use super::lock;
use super::outage::{BRISK, PATIENT};

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Closed,
    OpenUntil(Instant),
    Open,
}

#[derive(Default)]
pub struct Gate {
    state: Mutex<State>,
    in_flight: RwLock<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("this process is not the leader")]
    Closed,
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("{}", crate::cluster::access::explain(.0))]
    Api(Box<kube::Error>),
}

impl WriteError {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api(error) => crate::cluster::access::status(error),
            _ => None,
        }
    }
}

impl Gate {
    pub fn open_for_good(&self) {
        *lock(&self.state) = State::Open;
    }

    pub fn open_until(&self, deadline: Instant) {
        *lock(&self.state) = State::OpenUntil(deadline);
    }

    pub fn close(&self) {
        *lock(&self.state) = State::Closed;
    }

    pub fn is_open(&self) -> bool {
        self.write_deadline().is_some()
    }

    /// It reads the clock each time, so a process that was frozen past its Lease finds it closed.
    fn write_deadline(&self) -> Option<Instant> {
        let now = Instant::now();
        match *lock(&self.state) {
            State::Open => Some(now + PATIENT),
            State::OpenUntil(deadline) if now < deadline => Some(deadline + BRISK),
            _ => None,
        }
    }

    pub async fn write<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, WriteError> {
        let _in_flight = self.in_flight.read().await;
        let deadline = self.write_deadline().ok_or(WriteError::Closed)?;
        timeout_at(deadline, call)
            .await
            .map_err(|_| WriteError::Timeout)?
            .map_err(|error| WriteError::Api(Box::new(error)))
    }

    /// Closes, and says whether the writes under way ended promptly.
    pub async fn drain(&self) -> bool {
        self.close();
        timeout(Duration::from_secs(1), self.in_flight.write()).await.is_ok()
    }
}
