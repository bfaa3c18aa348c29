//! The timing of leader election. Each process goes by its own monotonic clock, never by the Lease's times.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::LeaseSpec;

/// A standby takes over a Lease that it has not seen change for this long.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);
/// Renewals overlap where the API server is slow, so a leader lasts while each takes under 8 s.
pub const RENEW_EVERY: Duration = Duration::from_secs(4);
/// A leader steps down this long after it began its last successful renewal, and cancels its writes.
/// The rest of [`LEASE_DURATION`] is for those to die.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(12);

/// What one process has seen of the Lease.
pub struct Observer {
    identity: String,
    /// Another's hold, and when it was first seen in this state.
    rival: Option<(LeaseSpec, Instant)>,
}

impl Observer {
    pub fn new(identity: String) -> Self {
        Self {
            identity,
            rival: None,
        }
    }

    /// Takes note of the Lease, and says from when it may be taken if it stays as it is.
    pub fn free_at(&mut self, spec: &LeaseSpec, now: Instant) -> Instant {
        match spec.holder_identity.as_deref() {
            Some(holder) if holder.is_empty() || holder == self.identity => self.rival = None,
            Some(_) if self.rival.as_ref().is_none_or(|(known, _)| known != spec) => {
                self.rival = Some((spec.clone(), now));
            }
            // With no holder at all, the Lease is new. Whoever held a deleted one may still be writing.
            _ => {}
        }
        let Some((spec, since)) = &self.rival else {
            return now;
        };
        let stated = spec
            .lease_duration_seconds
            .and_then(|seconds| u64::try_from(seconds).ok());
        *since + stated.map_or(LEASE_DURATION, Duration::from_secs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(holder: Option<&str>, transitions: i32) -> LeaseSpec {
        LeaseSpec {
            holder_identity: holder.map(String::from),
            lease_transitions: Some(transitions),
            ..Default::default()
        }
    }

    #[test]
    fn a_rivals_lease_is_free_once_it_has_not_changed_for_its_duration() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut observer = Observer::new("us".into());
        assert_eq!(observer.free_at(&held(Some("them"), 0), at(0)), at(15));
        assert_eq!(observer.free_at(&held(Some("them"), 0), at(9)), at(15));
        assert_eq!(observer.free_at(&held(Some("them"), 1), at(10)), at(25));
        assert_eq!(
            observer.free_at(&held(None, 0), at(11)),
            at(25),
            "deleting it frees nothing"
        );
        assert_eq!(
            observer.free_at(&held(Some(""), 1), at(12)),
            at(12),
            "releasing it does"
        );
        assert_eq!(observer.free_at(&held(Some("us"), 2), at(13)), at(13));
    }
}
