//! Finds the cluster as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Access {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, else the pod's service account]
    #[arg(long, global = true, env = "ZONEWISE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context. `zones` takes several
    #[arg(long, global = true, env = "ZONEWISE_CONTEXT", value_name = "NAME")]
    context: Vec<String>,
}

impl Access {
    /// Each context that was named, with the access to it.
    pub fn each_context(&self) -> impl Iterator<Item = (&str, Self)> {
        self.context.iter().map(|name| (name.as_str(), Self { context: vec![name.clone()], ..self.clone() }))
    }

    /// The name of the kubeconfig's own choice.
    pub fn current_context(&self) -> Option<String> {
        self.kubeconfig().ok()?.current_context
    }

    fn kubeconfig(&self) -> Result<Kubeconfig, KubeconfigError> {
        match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        }
    }

    pub async fn config(&self) -> Result<Config> {
        ensure!(self.context.len() < 2, "only `zonewise zones` takes more than one --context");
        let options = KubeConfigOptions { context: self.context.first().cloned(), ..Default::default() };
        let asked_for_one = self.kubeconfig.is_some()
            || !self.context.is_empty()
            || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        match self.kubeconfig() {
            Ok(kubeconfig) => Config::from_custom_kubeconfig(kubeconfig, &options).await.context(
                "cannot use the kubeconfig (`kubectl config get-contexts` shows what --context can be)",
            ),
            Err(_) if !asked_for_one && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                Config::incluster()
                    .context("cannot read the pod's service account; set automountServiceAccountToken")
            }
            // The parser's message goes on to quote the file, which holds keys.
            Err(error) => anyhow::bail!(
                "no usable kubeconfig ({}); set KUBECONFIG or pass --kubeconfig. Reports can also read saved files with -f",
                error.to_string().lines().next().unwrap_or_default(),
            ),
        }
    }
}

/// A client that gives up on a connection after `patience` of silence. kube's default is never.
pub fn client(mut config: Config, patience: Duration) -> Result<Client> {
    config.connect_timeout = Some(patience.min(Duration::from_secs(10)));
    config.read_timeout = Some(patience);
    config.write_timeout = Some(patience);
    config.reset_reader_on_write = true;
    config
        .headers
        .push((USER_AGENT, HeaderValue::from_static(concat!("zonewise/", env!("CARGO_PKG_VERSION")))));
    Client::try_from(config).context(
        "cannot set up the connection to the API server; check the kubeconfig's certificates and user",
    )
}

/// The HTTP status of a failed call, if it got one.
pub fn status(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// A failed call in one line, with its cure.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 401 => {
            "the API server refused the credentials; log in again".into()
        }
        kube::Error::Api(status) if status.code == 403 => {
            format!("{}; grant that right with RBAC", status.message)
        }
        kube::Error::Api(status) => format!("{} (HTTP {})", status.message, status.code),
        other => format!(
            "no connection to the API server ({}); check that `kubectl get nodes` works",
            crate::one_line(other)
        ),
    }
}
