//! Shares the [`Index`] between the loops, and gives it a clock.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, watch};

use super::index::{Effect, Index, Input, ZoneSource};

#[derive(Clone)]
pub struct IndexHandle {
    /// Receivers hear of each poll, so what they read is never half worked out.
    index: watch::Sender<Index>,
    has_input: Arc<Notify>,
}

impl IndexHandle {
    pub fn new(source: ZoneSource) -> Self {
        Self {
            index: watch::Sender::new(Index::new(source, Instant::now())),
            has_input: Arc::default(),
        }
    }

    pub fn apply(&self, input: Input) {
        self.index.send_if_modified(|index| {
            index.apply(input, Instant::now());
            false
        });
        self.has_input.notify_one();
    }

    pub fn read<T>(&self, read: impl FnOnce(&Index) -> T) -> T {
        read(&self.index.borrow())
    }

    pub async fn wait_until(&self, holds: impl FnMut(&Index) -> bool) {
        // It fails only once every sender is gone, and `self` is one.
        let _ = self.index.subscribe().wait_for(holds).await;
    }

    /// Polls the index whenever it may have something to do, and hands each effect to `perform`.
    pub async fn drive(&self, mut perform: impl FnMut(Effect)) -> ! {
        loop {
            let now = Instant::now();
            let mut effects = Vec::new();
            self.index.send_modify(|index| effects = index.poll(now));
            let next_poll = self.read(|index| index.next_poll(now));
            for effect in effects {
                perform(effect);
            }
            match next_poll {
                Some(at) => drop(tokio::time::timeout_at(at.into(), self.has_input.notified()).await),
                None => self.has_input.notified().await,
            }
        }
    }
}
