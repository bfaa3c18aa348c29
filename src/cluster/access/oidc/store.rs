//! The kubeconfig file that has a user's tokens.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kube::config::AuthProviderConfig;
use serde::{Deserialize, Serialize};

use super::lock::Lock;
use super::{Settings, Tokens, edit};
use crate::cluster::saved::text;

/// kube's types have no field for this, so it travels among the provider's unknown ones.
const NOTE: &str = "zonewise-store";
/// More than any two tokens take.
const ROOM_FOR_TOKENS: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub struct Store {
    pub file: PathBuf,
    pub user: String,
}

/// Proof that new tokens can be stored.
pub struct Reservation<'a> {
    store: &'a Store,
    lock: Lock,
}

impl Store {
    pub fn note_in(&self, provider: &mut AuthProviderConfig) -> Result<()> {
        provider.other.insert(NOTE.into(), serde_json::to_value(self)?);
        Ok(())
    }

    pub(super) fn noted_in(provider: &AuthProviderConfig) -> Result<Self> {
        let note = provider.other.get(NOTE).context("the user is from no file")?;
        Ok(Self::deserialize(note)?)
    }

    pub(super) fn read(&self) -> Result<Settings> {
        let read = || edit::settings(&self.text()?, &self.user);
        read().with_context(|| self.cannot_store())
    }

    /// Takes the lock, and goes through every step of storing but the last.
    pub(super) async fn reserve(&self) -> Result<Reservation<'_>> {
        let reserve = async {
            let mut lock = Lock::take(&self.file).await?;
            let samples = Tokens {
                id_token: Some("sample".into()),
                refresh_token: Some("sample".into()),
            };
            let edited = edit::with_tokens(&self.text()?, &self.user, &samples)?;
            self.open_to_write()?;
            // A disk that is full must show now.
            lock.file.write_all(&vec![0; edited.len() + ROOM_FOR_TOKENS])?;
            anyhow::Ok(Reservation { store: self, lock })
        };
        reserve.await.with_context(|| self.cannot_store())
    }

    fn cannot_store(&self) -> String {
        format!("new tokens could not be stored in {}", self.file.display())
    }

    fn text(&self) -> Result<String> {
        ensure!(fs::metadata(&self.file)?.is_file(), "it is not a regular file");
        let mut content = String::new();
        text::open(&self.file)?.reader.read_to_string(&mut content)?;
        Ok(content)
    }

    /// In place, as kubectl writes: a new file would lose the owner, the links and any mount.
    fn open_to_write(&self) -> std::io::Result<File> {
        File::options().write(true).open(&self.file)
    }
}

impl Reservation<'_> {
    pub(super) fn store(self, tokens: &Tokens) -> Result<()> {
        let Self { store, lock } = self;
        let write = || {
            // An editor knows nothing of the lock, so the file is read afresh.
            let edited = edit::with_tokens(&store.text()?, &store.user, tokens)?;
            lock.file.set_len(0)?;
            let mut file = store.open_to_write()?;
            file.write_all(edited.as_bytes())?;
            file.set_len(edited.len() as u64)?;
            anyhow::Ok(file.sync_all()?)
        };
        write().with_context(|| {
            format!(
                "the new tokens were not stored in {}, so you may have to log in again",
                store.file.display()
            )
        })
    }
}
