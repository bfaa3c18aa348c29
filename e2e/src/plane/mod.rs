//! etcd and kube-apiserver on loopback.

mod audit;
mod components;
mod kubeconfig;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Api, Port, Process, Tool, eventually_some, run, run_with_input};
pub use audit::ApiRequest;
pub(crate) use kubeconfig::write_kubeconfig;

/// A cluster with RBAC and no kubelets, in which nodes are plain objects.
pub struct ControlPlane {
    /// An administrator's client.
    pub api: Api,
    apiserver: Process,
    _etcd: Process,
    site: Site,
}

/// All that outlasts a restart of the API server.
struct Site {
    port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
    extra_flags: Vec<String>,
    admin_kubeconfig: PathBuf,
    dir: TempDir,
}

impl ControlPlane {
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// Starts with more flags for the API server. A later flag wins, except that lists add up.
    ///
    /// `ServiceAccount` admission is off, unless these flags have a `--disable-admission-plugins` of their own.
    pub async fn start_with(extra_flags: &[&str]) -> Result<Self> {
        let site = Site::prepare(extra_flags)?;
        let etcd = site.start_etcd().await?;
        let (apiserver, api) = site
            .start_apiserver()
            .await
            .with_context(|| format!("etcd's log ends:\n{}", etcd.log_tail()))?;
        Ok(Self {
            api,
            apiserver,
            _etcd: etcd,
            site,
        })
    }

    pub async fn kill_apiserver(&mut self) -> Result<()> {
        self.apiserver.kill().await
    }

    /// Starts a killed API server again, on the same port, and waits until it is ready.
    pub async fn start_apiserver(&mut self) -> Result<()> {
        (self.apiserver, _) = self.site.start_apiserver().await?;
        Ok(())
    }

    pub fn url(&self) -> String {
        self.site.url()
    }

    pub fn etcd_url(&self) -> String {
        self.site.etcd_port.http_url()
    }

    /// A scratch folder that is removed with the control plane.
    pub fn dir(&self) -> &Path {
        self.site.dir.path()
    }

    pub fn ca_file(&self) -> PathBuf {
        self.site.ca_file()
    }

    pub fn service_account_key(&self) -> PathBuf {
        self.site.key_file()
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.site.admin_kubeconfig
    }

    /// A kubeconfig with a token of an existing service account, and its namespace as the default.
    pub async fn kubeconfig_for(&self, namespace: &str, service_account: &str) -> Result<PathBuf> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token");
        let reply = self
            .api
            .post(&path, &json!({"spec": {"expirationSeconds": 86_400}}))
            .await?;
        let token = reply["status"]["token"]
            .as_str()
            .context("the API server gave no token")?;
        let file = self
            .dir()
            .join(format!("{namespace}.{service_account}.kubeconfig"));
        self.site.write_kubeconfig(&file, token, namespace)?;
        Ok(file)
    }

    fn as_administrator(&self, mut command: Command) -> Command {
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.dir().join("kubectl-cache"));
        command
    }

    pub async fn kubectl_command(&self) -> Result<Command> {
        Ok(self.as_administrator(Tool::Kubectl.command().await?))
    }

    /// Runs a line as the administrator would after pasting it into a shell, and returns what it printed.
    pub async fn shell(&self, line: &str) -> Result<String> {
        let kubectl = Tool::Kubectl.path().await?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(
            kubectl
                .parent()
                .map(Path::to_owned)
                .into_iter()
                .chain(env::split_paths(&inherited)),
        )?;
        let mut shell = self.as_administrator(Command::new("/bin/sh"));
        run(shell.env("PATH", path).args(["-e", "-c", line]))
            .await?
            .success()
            .with_context(|| line.to_owned())
    }

    /// Runs kubectl as the administrator, and returns what it printed.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        run(self.kubectl_command().await?.args(args))
            .await?
            .success()
            .with_context(|| format!("kubectl {args:?}"))
    }

    pub async fn apply(&self, yaml: &str) -> Result<()> {
        let apply = ["apply", "--server-side", "--filename=-"];
        run_with_input(self.kubectl_command().await?.args(apply), yaml)
            .await?
            .success()
            .map(drop)
    }
}

impl Site {
    fn prepare(extra_flags: &[&str]) -> Result<Self> {
        let dir = TempDir::with_prefix("zonewise-plane-")?;
        let site = Self {
            port: Port::reserve()?,
            etcd_port: Port::reserve()?,
            etcd_peer_port: Port::reserve()?,
            extra_flags: extra_flags.iter().map(|&flag| flag.to_owned()).collect(),
            admin_kubeconfig: dir.path().join("admin.kubeconfig"),
            dir,
        };
        let token: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        fs::write(
            site.file("tokens.csv"),
            format!("{token},admin,admin,system:masters\n"),
        )?;
        fs::write(site.file(audit::POLICY_FILE), audit::policy().to_string())?;
        site.write_kubeconfig(&site.admin_kubeconfig, &token, "default")?;
        Ok(site)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// The API server makes this certificate itself, and appends the authority that signed it.
    fn ca_file(&self) -> PathBuf {
        self.file("apiserver.crt")
    }

    /// The serving key signs service account tokens too, which saves generating another.
    fn key_file(&self) -> PathBuf {
        self.file("apiserver.key")
    }

    fn write_kubeconfig(&self, file: &Path, token: &str, namespace: &str) -> Result<()> {
        let cluster = json!({"server": self.url(), "certificate-authority": self.ca_file()});
        write_kubeconfig(file, &cluster, &json!({"token": token}), namespace)
    }

    async fn start_etcd(&self) -> Result<Process> {
        let (clients, peers) = (self.etcd_port.http_url(), self.etcd_peer_port.http_url());
        Process::spawn(Tool::Etcd.command().await?.args([
            flag("data-dir", &self.file("etcd")),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
            format!("--quota-backend-bytes={}", 8_u64 << 30),
            // A lone member waits out one election before it serves.
            "--heartbeat-interval=20".to_owned(),
            "--election-timeout=200".to_owned(),
            "--unsafe-no-fsync".to_owned(),
        ]))
    }

    async fn start_apiserver(&self) -> Result<(Process, Api)> {
        let mut command = Tool::KubeApiserver.command().await?;
        command.args([
            format!("--etcd-servers={}", self.etcd_port.http_url()),
            format!("--secure-port={}", self.port.number()),
            flag("cert-dir", self.dir.path()),
            flag("token-auth-file", &self.file("tokens.csv")),
            flag("service-account-key-file", &self.key_file()),
            flag("service-account-signing-key-file", &self.key_file()),
            flag("audit-policy-file", &self.file(audit::POLICY_FILE)),
            flag("audit-log-path", &self.file(audit::LOG_FILE)),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            // Else it would dial the cluster IP of a webhook, on the network of the host.
            "--enable-aggregator-routing=true",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            // Only the controller manager would lift the taint, or give a namespace its default account.
            "--disable-admission-plugins=TaintNodesByCondition",
        ]);
        if !self
            .extra_flags
            .iter()
            .any(|flag| flag.starts_with("--disable-admission-plugins"))
        {
            command.arg("--disable-admission-plugins=ServiceAccount");
        }
        let mut process = Process::spawn(command.args(&self.extra_flags))?;

        let started = eventually_some("the API server to be ready", async || {
            if !process.is_running() {
                return Ok(Some(None));
            }
            let api = Api::connect(&self.admin_kubeconfig).await?;
            api.client()
                .request_text(http::Request::get("/readyz").body(Vec::new())?)
                .await?;
            api.get("/api/v1/namespaces/default").await?;
            Ok(Some(Some(api)))
        });
        let api = started.await.and_then(|api| api.context("the API server exited"));
        let api = api.with_context(|| format!("the API server's log ends:\n{}", process.log_tail()))?;
        Ok((process, api))
    }
}

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}
