//! What the server adds to a job as it is registered. A job from the API has it already, and a job file does not.

use std::collections::BTreeSet;

use zonewise_model::Str;
use zonewise_model::nomad::{Constraint, DEFAULT, Group, Lifecycle, Service, Task, TaskResources};

const BRIDGE_PLUGINS: [&str; 5] = ["bridge", "firewall", "host-local", "loopback", "portmap"];
const NOMAD_VERSION: &str = "${attr.nomad.version}";

/// A constraint that nobody wrote, in the terms of the job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Implied {
    /// What in the job brings it, such as `transparent_proxy`.
    pub feature: &'static str,
    /// What a node must have, such as `the CNI plugin consul-cni 1.4.2 or later`.
    pub need: String,
    /// A value that meets it.
    pub example: Str,
    /// Whether it gives way to the job's own constraint on the same target.
    pub yields: bool,
}

#[derive(Default)]
struct List(Vec<(Constraint, Implied)>);

impl List {
    fn add(
        &mut self,
        feature: &'static str,
        need: String,
        constraint: Constraint,
        example: &str,
        yields: bool,
    ) {
        self.0.push((
            constraint,
            Implied {
                feature,
                need,
                example: example.into(),
                yields,
            },
        ));
    }

    fn at_least(&mut self, feature: &'static str, what: &str, target: &str, version: &str, yields: bool) {
        let release = version.trim_end_matches("-dev");
        let constraint = Constraint::new(target, "semver", format!(">= {version}"));
        self.add(
            feature,
            format!("{what} {release} or later"),
            constraint,
            release,
            yields,
        );
    }

    fn cni_plugin(&mut self, feature: &'static str, plugin: &str, version: &str) {
        let target = format!("${{attr.plugins.cni.version.{plugin}}}");
        self.at_least(
            feature,
            &format!("the CNI plugin {plugin}"),
            &target,
            version,
            true,
        );
    }

    fn service(&mut self, service: &Service) {
        if service.provider == "nomad" {
            let constraint = Constraint::new("${attr.nomad.service_discovery}", "=", "true");
            self.add(
                "its Nomad service",
                "Nomad's service discovery".into(),
                constraint,
                "true",
                false,
            );
            if !service.checks.is_empty() {
                self.at_least("its Nomad service check", "Nomad", NOMAD_VERSION, "1.4.0", false);
            }
            return;
        }
        let consul = |field| agent_attribute("consul", &service.cluster, field);
        self.at_least(
            "its Consul service",
            "an agent of Consul",
            &consul("version"),
            "1.8.0",
            true,
        );
        if needs_proxy(service) {
            let constraint = Constraint::new(consul("grpc"), ">", "0");
            self.add(
                "Consul Connect",
                "a Consul agent with its gRPC port open".into(),
                constraint,
                "8502",
                false,
            );
        }
        if service
            .connect
            .sidecar_service
            .as_ref()
            .is_some_and(|sidecar| sidecar.proxy.transparent_proxy.is_some())
        {
            self.cni_plugin("transparent_proxy", "consul-cni", "1.4.2");
            self.at_least("transparent_proxy", "Nomad", NOMAD_VERSION, "1.8.0-dev", true);
        }
    }

    fn task(&mut self, task: &Task) {
        if let Some(vault) = &task.vault {
            let least = if is_default(&vault.cluster) {
                "0.6.1"
            } else {
                "1.11.0"
            };
            let target = agent_attribute("vault", &vault.cluster, "version");
            self.at_least("its vault block", "a connection to Vault", &target, least, true);
        }
        for provider in task.secrets.iter().map(|secret| &secret.provider) {
            let constraint = Constraint::new(
                format!("${{attr.plugins.secrets.{provider}.version}}"),
                "is_set",
                "",
            );
            self.add(
                "its secret block",
                format!("the secrets provider {provider}"),
                constraint,
                "1.0.0",
                true,
            );
        }
        if task.schedule.is_some() {
            self.at_least("its schedule block", "Nomad", NOMAD_VERSION, "1.8.0-dev", true);
        }
        if uses_numa(task) {
            self.at_least("its numa block", "Nomad", NOMAD_VERSION, "1.6.3-dev", false);
            let constraint = Constraint::new("${attr.kernel.name}", "=", "linux");
            self.add("its numa block", "Linux".into(), constraint, "linux", false);
        }
    }
}

fn is_default(cluster: &str) -> bool {
    cluster.is_empty() || cluster == DEFAULT
}

fn agent_attribute(product: &str, cluster: &str, field: &str) -> String {
    match is_default(cluster) {
        true => format!("${{attr.{product}.{field}}}"),
        false => format!("${{attr.{product}.{cluster}.{field}}}"),
    }
}

fn needs_proxy(service: &Service) -> bool {
    service.connect.sidecar_service.is_some() || service.connect.gateway.is_some()
}

pub fn uses_numa(task: &Task) -> bool {
    !matches!(task.resources.numa.affinity.as_str(), "" | "none")
}

/// `checks_cni_plugins` is false for servers before 1.8.
pub fn constraints(group: &Group, checks_cni_plugins: bool) -> Vec<(Constraint, Implied)> {
    let mut list = List::default();
    for service in group
        .services
        .iter()
        .chain(group.tasks.iter().flat_map(|task| &task.services))
    {
        list.service(service);
    }
    if checks_cni_plugins && group.networks.iter().any(|network| network.mode == "bridge") {
        for plugin in BRIDGE_PLUGINS {
            list.cni_plugin("bridge mode", plugin, "0.4.0");
        }
    }
    for task in &group.tasks {
        list.task(task);
    }
    let signals = Vec::from_iter(group.tasks.iter().flat_map(signals).collect::<BTreeSet<_>>()).join(",");
    if !signals.is_empty() {
        let constraint = Constraint::new("${attr.os.signals}", "set_contains", &signals);
        list.add(
            "signalling its tasks",
            format!("a system with {signals}"),
            constraint,
            &signals,
            false,
        );
    }
    list.0
}

fn signals(task: &Task) -> impl Iterator<Item = &str> {
    let of_vault = task
        .vault
        .iter()
        .map(|vault| (&vault.change_mode, &vault.change_signal));
    let of_templates = task
        .templates
        .iter()
        .map(|template| (&template.change_mode, &template.change_signal));
    let on_change = of_vault
        .chain(of_templates)
        .filter(|(mode, _)| *mode == "signal")
        .map(|(_, signal)| signal);
    on_change
        .chain([&task.kill_signal])
        .map(Str::as_str)
        .filter(|signal| !signal.is_empty())
}

/// The Envoy tasks of Consul Connect, unless the group has them.
pub fn proxy_tasks(group: &Group) -> Vec<Task> {
    let is_proxy =
        |task: &Task| task.kind.starts_with("connect-") && !task.kind.starts_with("connect-native");
    if group.tasks.iter().any(is_proxy) {
        return Vec::new();
    }
    let uses = |driver: &str| group.tasks.iter().any(|task| task.driver == driver);
    let usual_driver = if uses("podman") && !uses("docker") {
        "podman"
    } else {
        "docker"
    };
    let proxy = |service: &Service| {
        let Task {
            driver, resources, ..
        } = &service.connect.sidecar_task;
        let or = |given: u32, usual| if given == 0 { usual } else { given };
        Task {
            name: "connect-proxy".into(),
            driver: if driver.is_empty() {
                usual_driver.into()
            } else {
                driver.clone()
            },
            resources: TaskResources {
                cpu: or(resources.cpu, 250),
                memory: or(resources.memory, 128),
                ..resources.clone()
            },
            lifecycle: service.connect.gateway.is_none().then(|| Lifecycle {
                hook: "prestart".into(),
                sidecar: true,
            }),
            ..Task::default()
        }
    };
    group
        .services
        .iter()
        .filter(|service| needs_proxy(service))
        .map(proxy)
        .collect()
}
