//! One page of a list, handed on in small batches as its bytes arrive.

use std::pin::Pin;

use anyhow::anyhow;
use futures::{AsyncBufRead, AsyncBufReadExt};
use tokio::sync::mpsc::Sender;

use super::items::Splitter;
use super::listing::{Batch, Failure, ItemKind};

const BATCH_BYTES: usize = 64 << 10;

pub struct Page<'a> {
    body: Pin<Box<dyn AsyncBufRead + Send + 'a>>,
    kind: &'a ItemKind,
    batches: &'a Sender<Batch>,
    splitter: Splitter,
    items: Vec<Vec<u8>>,
    unsent_bytes: usize,
}

impl<'a> Page<'a> {
    pub fn new(
        body: Pin<Box<dyn AsyncBufRead + Send + 'a>>,
        kind: &'a ItemKind,
        batches: &'a Sender<Batch>,
    ) -> Self {
        Self {
            body,
            kind,
            batches,
            splitter: Splitter::default(),
            items: Vec::new(),
            unsent_bytes: 0,
        }
    }

    /// Reads until it is known whether another page follows. A custom resource's list says so only at its end.
    pub async fn next_token(&mut self) -> Result<Option<String>, Failure> {
        while self.advance().await? {
            if let Some(token) = self.splitter.early_token() {
                return Ok(Some(token));
            }
        }
        self.splitter.finish().map_err(Failure::Other)
    }

    pub async fn finish(mut self) -> Result<(), Failure> {
        while self.advance().await? {}
        self.splitter.finish().map(drop).map_err(Failure::Other)
    }

    /// Takes in one chunk. False at the end.
    async fn advance(&mut self) -> Result<bool, Failure> {
        let chunk = self.body.fill_buf().await.map_err(kube::Error::ReadEvents)?;
        let length = chunk.len().min(BATCH_BYTES);
        self.splitter.push(&chunk[..length], &mut self.items);
        self.body.consume_unpin(length);
        self.unsent_bytes += length;
        if !self.items.is_empty() && (self.unsent_bytes >= BATCH_BYTES || length == 0) {
            let batch = Batch {
                kind: self.kind.clone(),
                items: std::mem::take(&mut self.items),
            };
            self.batches
                .send(batch)
                .await
                .map_err(|_| Failure::Other(anyhow!("decoding has stopped")))?;
            self.unsent_bytes = 0;
        }
        Ok(length > 0)
    }
}
