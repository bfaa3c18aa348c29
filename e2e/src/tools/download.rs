//! Downloads an upstream release and checks it, with curl, sha256sum and tar.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::run;

pub(super) struct Release {
    /// The address of the folder that holds `file`, without a scheme.
    pub folder: String,
    pub file: String,
    pub checksum: Checksum,
    /// The program's path inside `file`, if that is an archive.
    pub member: Option<String>,
}

pub(super) enum Checksum {
    /// A file beside the release: `sha256sum` output, or a bare digest.
    Listed(String),
    /// For makers who publish no such file.
    Pinned(&'static str),
}

impl Release {
    /// Puts the program under `destination`, and returns its path.
    pub(super) async fn install(&self, destination: &Path, mirror: Option<&str>) -> Result<PathBuf> {
        let base = format!("{}/{}", mirror.unwrap_or("https:/"), self.folder);
        let wanted = match &self.checksum {
            Checksum::Pinned(digest) => (*digest).to_owned(),
            Checksum::Listed(list) => {
                let text = run(&mut curl(&base, list)).await?.success()?;
                digest_for(&self.file, &text)
                    .with_context(|| format!("{list} does not list {}", self.file))?
                    .to_owned()
            }
        };

        let download = destination.join(&self.file);
        run(curl(&base, &self.file).arg("--output").arg(&download))
            .await?
            .success()?;
        let line = run(Command::new("sha256sum").arg(&download)).await?.success()?;
        let found = line.split(' ').next().unwrap_or_default();
        ensure!(
            found == wanted,
            "{base}/{} has the checksum {found}, not {wanted}",
            self.file
        );

        let Some(member) = &self.member else {
            fs::set_permissions(&download, Permissions::from_mode(0o755))?;
            return Ok(download);
        };
        let (program, flags) = match self.file.ends_with(".zip") {
            true => ("unzip", &[][..]),
            false => ("tar", &["--extract", "--no-same-owner", "--file"][..]),
        };
        run(Command::new(program)
            .args(flags)
            .args([&self.file, member])
            .current_dir(destination))
        .await?
        .success()?;
        fs::remove_file(download)?;
        Ok(destination.join(member))
    }
}

fn curl(base: &str, file: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args([
        "--fail",
        "--silent",
        "--show-error",
        "--location",
        "--retry",
        "3",
        "--connect-timeout",
        "20",
    ]);
    curl.args(["--noproxy", "127.0.0.1"])
        .arg(format!("{base}/{file}"));
    curl
}

fn digest_for<'a>(file: &str, list: &'a str) -> Option<&'a str> {
    list.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?;
        words
            .next()
            .is_none_or(|name| name.trim_start_matches('*') == file)
            .then_some(digest)
    })
}
