//! kubectl's lock on a kubeconfig: a file beside it. The program does not end while it holds one.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::{Mutex, MutexGuard};

/// Long enough for another program's refresh.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const POLL_PERIOD: Duration = Duration::from_millis(50);

static STORING: Mutex<()> = Mutex::const_new(());

pub struct Lock {
    pub file: File,
    path: PathBuf,
    _storing: MutexGuard<'static, ()>,
}

impl Lock {
    pub async fn take(kubeconfig: &Path) -> Result<Self> {
        let path = kubeconfig.with_added_extension("lock");
        let started = Instant::now();
        loop {
            let storing = STORING.lock().await;
            match File::create_new(&path) {
                Ok(file) => {
                    return Ok(Self {
                        file,
                        path,
                        _storing: storing,
                    });
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => drop(storing),
                Err(error) => return Err(error).with_context(|| format!("cannot create {}", path.display())),
            }
            ensure!(
                started.elapsed() < LONGEST_WAIT,
                "it is locked. If no kubectl is at work, remove {}",
                path.display()
            );
            tokio::time::sleep(POLL_PERIOD).await;
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Returns once no lock is held. None can be taken while the result lives.
pub async fn finish_storing() -> impl Sized {
    STORING.lock().await
}

/// For a command with no handlers of its own: Ctrl-C and SIGTERM end it as ever, but wait for the lock.
pub fn finish_before_signals() -> Result<()> {
    #[cfg(unix)]
    {
        use signal_hook::consts::{SIGINT, SIGTERM};

        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
        // The runtime's one thread may be busy with a report.
        std::thread::spawn(move || {
            for signal in &mut signals {
                let _finished = STORING.blocking_lock();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    }
    Ok(())
}
