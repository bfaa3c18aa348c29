//! Every write but the Lease's passes here, so that there is never more than one writer.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

use super::election::{LEASE_DURATION, RENEW_DEADLINE};
use super::{Write, WriteError, Written};
use crate::controller::connection::Connection;

#[derive(Clone, Copy, Default, PartialEq)]
enum Term {
    #[default]
    None,
    /// When the last successful renewal of the Lease began.
    RenewedAt(Instant),
    /// There is no election.
    Unlimited,
}

#[derive(Default)]
struct Admission {
    term: Term,
    is_draining: bool,
    in_flight: usize,
    /// When a write last ended with no word on whether it landed.
    last_unknown_outcome: Option<Instant>,
}

impl Admission {
    /// It reads the clock each time, so a process that was frozen past its Lease finds the gate closed.
    fn is_open(&self) -> bool {
        match self.term {
            _ if self.is_draining => false,
            Term::None => false,
            Term::RenewedAt(renewed) => renewed.elapsed() < RENEW_DEADLINE,
            Term::Unlimited => true,
        }
    }
}

#[derive(Clone)]
pub struct Gate {
    connection: Connection,
    client: kube::Client,
    state: watch::Sender<Admission>,
}

impl Gate {
    pub fn new(connection: Connection) -> Self {
        Self {
            client: connection.client(),
            connection,
            state: watch::Sender::default(),
        }
    }

    pub fn open_for_good(&self) {
        self.state.send_modify(|state| state.term = Term::Unlimited);
    }

    pub(super) fn renew(&self, renewal_began: Instant) {
        self.state
            .send_modify(|state| state.term = Term::RenewedAt(renewal_began));
    }

    /// Also cancels the writes under way.
    pub(super) fn close(&self) {
        self.state.send_modify(|state| state.term = Term::None);
    }

    pub fn is_open(&self) -> bool {
        self.state.borrow().is_open()
    }

    /// As [`Self::write`], where an object that is gone needs no change.
    pub async fn write_unless_gone(&self, write: Write) -> Result<(), WriteError> {
        match self.write(write).await {
            Err(error) if error.status() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// A write may take as long as it needs, while the Lease is being renewed.
    pub async fn write(&self, write: Write) -> Result<Written, WriteError> {
        self.connection.ready().await;
        if !self.is_open() {
            return Err(WriteError::NotLeader);
        }
        self.state.send_modify(|state| state.in_flight += 1);
        // In a task of its own, the write is seen to its end even if the caller is dropped.
        let gate = self.clone();
        let task = tokio::spawn(async move {
            let result = tokio::select! {
                biased;
                () = gate.term_ends() => Err(WriteError::Cancelled),
                sent = write.send(&gate.client) => sent.map_err(WriteError::from),
            };
            gate.state.send_modify(|state| {
                state.in_flight -= 1;
                if result.as_ref().is_err_and(WriteError::has_unknown_outcome) {
                    state.last_unknown_outcome = Some(Instant::now());
                }
            });
            result
        });
        task.await.unwrap_or(Err(WriteError::Cancelled))
    }

    async fn term_ends(&self) {
        let _ = self
            .state
            .subscribe()
            .wait_for(|state| state.term == Term::None)
            .await;
    }

    /// Lets no more writes through, and waits for those under way. Says whether none can still land.
    pub async fn drain(&self, patience: Duration) -> bool {
        self.state.send_modify(|state| state.is_draining = true);
        let mut states = self.state.subscribe();
        let _ = timeout(patience, states.wait_for(|state| state.in_flight == 0)).await;
        let state = self.state.borrow();
        state.in_flight == 0
            && state
                .last_unknown_outcome
                .is_none_or(|at| at.elapsed() > LEASE_DURATION)
    }
}
