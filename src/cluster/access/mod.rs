//! Finds the cluster as kubectl does.

mod client;
mod credentials;
mod exec;
mod kubeconfig;
mod login;
mod oidc;
mod proxy;
mod session;
mod tls;
mod transport;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::Config;
use kube::config::{AuthInfo, Cluster};

#[cfg(feature = "controller")]
pub use client::retry_after;
pub use client::{client, explain, no_connection, status};
pub use kubeconfig::config_for;
pub use oidc::finish_storing;
pub use transport::Transport;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster, as for kubectl")]
pub struct Access {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, else the pod's service account]
    #[arg(long, global = true, env = "ZONEWISE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context. `zones` takes several
    #[arg(long, global = true, env = "ZONEWISE_CONTEXT", value_name = "NAME")]
    context: Vec<String>,
    /// How long a report waits for one request, such as 30s or 2m
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    request_timeout: Option<Duration>,
    #[command(flatten)]
    overrides: Overrides,
}

/// What takes the place of a kubeconfig's own settings. `--help` lists these, and `-h` does not.
#[derive(Clone, clap::Args)]
struct Overrides {
    /// The kubeconfig cluster
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, hide_short_help = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,
    /// Act as this user
    #[arg(long = "as", global = true, hide_short_help = true, value_name = "USER")]
    as_user: Option<String>,
    /// Act as a member of this group (repeatable)
    #[arg(long, global = true, hide_short_help = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// Act as this uid
    #[arg(long, global = true, hide_short_help = true, value_name = "UID")]
    as_uid: Option<String>,
    /// Trust this authority's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// Its key
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_key: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, hide_short_help = true, num_args = 0..=1, require_equals = true,
          default_missing_value = "true", value_name = "BOOL")]
    insecure_skip_tls_verify: Option<bool>,
    /// The name that the server's certificate must have
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    tls_server_name: Option<String>,
}

/// Go's syntax, or whole seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || {
        text.parse::<kube::core::Duration>()
            .ok()
            .filter(|time| !time.is_negative())
    };
    let parsed = text
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| with_unit().map(Duration::from));
    parsed
        .map(|time| time.min(Duration::from_secs(86_400)))
        .ok_or("give a time such as 30s or 2m")
}

impl Access {
    /// Each context that was named, with the access to it.
    pub fn each_context(&self) -> impl Iterator<Item = (&str, Self)> {
        self.context.iter().map(|name| {
            (
                name.as_str(),
                Self {
                    context: vec![name.clone()],
                    ..self.clone()
                },
            )
        })
    }

    /// The name of the kubeconfig's own choice.
    pub fn current_context(&self) -> Option<String> {
        kubeconfig::read(self.kubeconfig.as_deref())
            .ok()??
            .current_context
    }

    /// `None` leaves it to the defaults, as 0 does.
    pub fn request_timeout(&self) -> Option<Duration> {
        self.request_timeout.filter(|time| !time.is_zero())
    }

    pub fn config(&self) -> Result<Config> {
        ensure!(
            self.context.len() < 2,
            "only `zonewise zones` takes more than one --context"
        );
        let Overrides {
            cluster,
            user,
            server,
            ..
        } = &self.overrides;
        let context = self.context.first().map(String::as_str);
        let kubeconfig = kubeconfig::read(self.kubeconfig.as_deref())?;
        if kubeconfig.is_none() && context.is_none() && server.is_none() {
            ensure!(
                !kubeconfig::is_named() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
                "no usable kubeconfig was found; set KUBECONFIG or pass --kubeconfig. Reports can also read saved files with -f",
            );
            let mut config = Config::incluster()
                .context("cannot read the pod's service account; set automountServiceAccountToken")?;
            self.overrides.apply_to_user(&mut config.auth_info)?;
            return Ok(config);
        }
        let mut chosen = kubeconfig::choose(
            kubeconfig.unwrap_or_default(),
            context,
            cluster.as_deref(),
            user.as_deref(),
        )?;
        self.overrides.apply_to_cluster(&mut chosen.cluster);
        self.overrides.apply_to_user(&mut chosen.user)?;
        let mut config = config_for(&chosen.cluster, chosen.user).context("cannot use the kubeconfig")?;
        config.default_namespace = chosen.namespace.unwrap_or(config.default_namespace);
        Ok(config)
    }

    /// For a command that leaves signals as they are.
    pub fn report_config(&self) -> Result<Config> {
        let config = self.config()?;
        if config.auth_info.auth_provider.is_some() {
            oidc::finish_before_signals()?;
        }
        Ok(config)
    }
}

impl Overrides {
    fn apply_to_cluster(&self, cluster: &mut Cluster) {
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            cluster.certificate_authority =
                self.certificate_authority.clone().filter(|path| !path.is_empty());
            cluster.certificate_authority_data = None;
            cluster.insecure_skip_tls_verify = None;
        }
        cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        if self.server.is_some() || self.tls_server_name.is_some() {
            cluster.server = self.server.clone().or(cluster.server.take());
            cluster.tls_server_name.clone_from(&self.tls_server_name);
        }
    }

    fn apply_to_user(&self, user: &mut AuthInfo) -> Result<()> {
        if let Some(token) = self.token.as_deref().filter(|token| !token.is_empty()) {
            user.token = Some(token.into());
            user.token_file = None;
            user.auth_provider = None;
            user.username = None;
        }
        if self.client_certificate.is_some() {
            user.client_certificate.clone_from(&self.client_certificate);
            user.client_certificate_data = None;
        }
        if self.client_key.is_some() {
            user.client_key.clone_from(&self.client_key);
            user.client_key_data = None;
        }
        user.impersonate = self.as_user.clone().or(user.impersonate.take());
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
        let needs_user = !self.as_group.is_empty() || self.as_uid.is_some();
        ensure!(
            user.impersonate.is_some() || !needs_user,
            "--as-group and --as-uid need --as"
        );
        Ok(())
    }
}
