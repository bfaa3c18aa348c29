use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use tracing_subscriber::EnvFilter;
use zonewise_model::matcher::Selector;
use zonewise_model::{Str, Style};
use zonewise_topology::switch::{Request, Rule};

use super::ExitStatus;
use crate::aws::Role;
use crate::cluster::access::Access;
use crate::cluster::saved::zone_map;
use crate::controller::{self, AwsSettings, Settings};
use crate::secret::{RedactedStderr, Secret};

/// Run the controller, which keeps the zone labels of nodes right
#[derive(clap::Args)]
#[command(
    after_help = "With --once, exits 1 when an EC2 node stays unlabelled or the switch is held.

Examples:
  zonewise run --once --dry-run
  zonewise run --once --zone-map zones.yaml
  zonewise run --leader-elect --listen 0.0.0.0:8080"
)]
pub struct Args {
    /// Label what is there, and exit
    #[arg(long, env = "ZONEWISE_ONCE", value_parser = BoolishValueParser::new())]
    once: bool,
    /// Print the changes, and write nothing
    #[arg(long, env = "ZONEWISE_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// Manage only nodes with these labels
    #[arg(long, short = 'l', env = "ZONEWISE_SELECTOR", value_name = "LABELS")]
    selector: Option<Selector>,
    /// Keep the ZoneIdTable from which the chart's podZoneId gives pods their zone ID
    #[arg(long, env = "ZONEWISE_PUBLISH_ZONE_IDS", value_parser = BoolishValueParser::new())]
    publish_zone_ids: bool,

    /// Put zone IDs in topology.kubernetes.io/zone, once `zonewise plan` finds that safe; `=false` goes back to names.
    /// Without this flag, the style in force stays
    #[arg(long, env = "ZONEWISE_ZONE_ID_IN_STANDARD_KEY", num_args = 0..=1, require_equals = true,
          default_missing_value = "true", value_name = "BOOL", help_heading = "Switch")]
    zone_id_in_standard_key: Option<bool>,
    /// This rule's blockers do not hold the switch (repeatable)
    #[arg(long, env = "ZONEWISE_ACCEPT", value_name = "RULE", value_delimiter = ',', value_parser = super::blocker_rule(), help_heading = "Switch")]
    accept: Vec<Rule>,
    /// How often a held switch is checked again. After a switch, the rules run ten times less often
    #[arg(long, env = "ZONEWISE_CHECK_INTERVAL", default_value_t = 60, value_name = "SECONDS",
          value_parser = clap::value_parser!(u64).range(1..=86_400), help_heading = "Switch")]
    check_interval: u64,

    /// Use this table and never call AWS: `aws ec2 describe-availability-zones` output, or a `name: id` map
    #[arg(long, env = "ZONEWISE_ZONE_MAP", value_name = "FILE", conflicts_with_all = ["assume_role", "vpc_id"], help_heading = "AWS")]
    zone_map: Option<PathBuf>,
    /// The region [default: the environment's or the profile's, else the nodes', else the instance's]
    #[arg(long, env = "ZONEWISE_REGION", help_heading = "AWS")]
    region: Option<String>,
    /// A role in another account that owns nodes of this cluster (repeatable)
    #[arg(long, env = "ZONEWISE_ASSUME_ROLE", value_name = "ARN", value_delimiter = ',', value_parser = starting_with("arn:"), help_heading = "AWS")]
    assume_role: Vec<String>,
    /// The external ID that those roles' trust policies ask for
    #[arg(
        long,
        env = "ZONEWISE_EXTERNAL_ID",
        hide_env_values = true,
        value_name = "ID",
        requires = "assume_role",
        help_heading = "AWS"
    )]
    external_id: Option<String>,
    /// Find nodes that have no instance ID by their address in this VPC (repeatable)
    #[arg(long, env = "ZONEWISE_VPC_ID", value_name = "ID", value_delimiter = ',', value_parser = starting_with("vpc-"), help_heading = "AWS")]
    vpc_id: Vec<String>,

    /// Write only while holding the Lease `zonewise`
    #[arg(long, env = "ZONEWISE_LEADER_ELECT", value_parser = BoolishValueParser::new(), help_heading = "Operation")]
    leader_elect: bool,
    /// Where the Lease and the state ConfigMap live [default: the pod's or the context's]
    #[arg(long, short, env = "ZONEWISE_NAMESPACE", value_name = "NS", value_parser = super::namespace, help_heading = "Operation")]
    pub namespace: Option<String>,
    /// Serve /healthz, /readyz and /metrics here, such as 0.0.0.0:8080
    #[arg(long, env = "ZONEWISE_LISTEN", value_name = "ADDR", value_parser = listen_address, help_heading = "Operation")]
    listen: Option<SocketAddr>,
    /// How to write logs; RUST_LOG filters them
    #[arg(long, env = "ZONEWISE_LOG_FORMAT", default_value = "text", value_parser = ["text", "json"], value_name = "FORMAT", help_heading = "Operation")]
    log_format: String,
}

fn starting_with(prefix: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| {
        if text.starts_with(prefix) {
            Ok(text.to_owned())
        } else {
            Err(format!("it must start with `{prefix}`"))
        }
    }
}

/// Also takes `:8080` and `localhost:8080`, as Kubernetes's own programs do.
fn listen_address(text: &str) -> std::io::Result<SocketAddr> {
    let text = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.to_owned()
    };
    std::net::ToSocketAddrs::to_socket_addrs(&text)?
        .next()
        .ok_or_else(|| std::io::Error::other("no such address"))
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let selector = self.selector.unwrap_or_else(Selector::anything);
        ensure!(
            selector.is_anything() || self.zone_id_in_standard_key.is_none(),
            "--selector cannot be used with --zone-id-in-standard-key: switching only some nodes splits each zone in two, for good",
        );
        // AWS quotes an external ID that it finds malformed. The last error is printed after this returns.
        std::mem::forget(self.external_id.as_deref().map(Secret::new));
        start_logging(self.log_format == "json");
        let switch = self
            .zone_id_in_standard_key
            .map(|ids| if ids { Style::Id } else { Style::Name });
        let role = |arn: String| Role {
            arn: arn.into(),
            external_id: self.external_id.clone(),
        };
        let settings = Settings {
            zone_map: self.zone_map.as_deref().map(zone_map::read).transpose()?,
            switch: switch.map(|style| Request {
                accepted: self.accept,
                ..Request::to(style)
            }),
            check_interval: Duration::from_secs(self.check_interval),
            once: self.once,
            publish_zone_ids: self.publish_zone_ids,
            dry_run: self.dry_run,
            // Taking the Lease is a write, and would stop the real controller.
            leader_elect: self.leader_elect && !self.dry_run,
            aws: AwsSettings {
                region: self.region,
                roles: self.assume_role.into_iter().map(role).collect(),
                vpcs: self.vpc_id.into_iter().map(Str::from).collect(),
            },
            listen: self.listen,
            namespace_was_given: self.namespace.is_some(),
            selector,
        };
        let mut config = access.config()?;
        // The controller sits beside the API server, whose CPU is dearer than the bytes.
        config.disable_compression = true;
        config.default_namespace = self.namespace.unwrap_or(config.default_namespace);
        Ok(ExitStatus::faults_if(!controller::run(settings, config).await?))
    }
}

fn start_logging(json: bool) {
    // The libraries' warnings repeat, at length, what the controller reports itself.
    let quiet = "error,zonewise=info,kube_client=off,aws_config=off";
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(quiet));
    let colour =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| RedactedStderr)
        .with_target(false)
        .log_internal_errors(false);
    if json {
        logs.json().flatten_event(true).init()
    } else {
        logs.with_ansi(colour).init()
    }
}
