//! Nomad agents on loopback.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use http::Request;
use serde_json::{Value, json};
use tempfile::TempDir;
use zonewise_e2e::{Port, Process, Tool};

pub struct Agent {
    pub http: Port,
    pub rpc: Port,
    pub process: Process,
    _folder: TempDir,
}

impl Agent {
    /// `settings` are merged into the configuration that keeps the agent to itself.
    pub async fn start(settings: &Value) -> Result<Self> {
        let folder = TempDir::with_prefix("zonewise-nomad-")?;
        let (http, rpc) = (Port::reserve()?, Port::reserve()?);
        // Gossip uses UDP too, which a reserved port holds. Nothing else in the sandbox has this range.
        let serf = rpc.number() - 10_000;
        let mut config = json!({
            "data_dir": folder.path().join("data"),
            "bind_addr": "127.0.0.1",
            "advertise": {"http": "127.0.0.1", "rpc": "127.0.0.1", "serf": "127.0.0.1"},
            "ports": {"http": http.number(), "rpc": rpc.number(), "serf": serf},
            "disable_update_check": true,
            "consul": {"auto_advertise": false, "server_auto_join": false, "client_auto_join": false},
            "plugin": {"raw_exec": {"config": {"enabled": true}}},
            "client": {
                "network_interface": "lo",
                "cpu_total_compute": 4000,
                "memory_total_mb": 4096,
                "options": {
                    "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
                    "driver.allowlist": "raw_exec",
                },
            },
        });
        json_patch::merge(&mut config, settings);
        let file = folder.path().join("agent.json");
        std::fs::write(&file, config.to_string())?;
        let process = Process::spawn(
            Tool::Nomad
                .command()
                .await?
                .env_clear()
                .env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")
                .arg("agent")
                .arg("-config")
                .arg(file),
        )?;
        Ok(Self {
            http,
            rpc,
            process,
            _folder: folder,
        })
    }

    pub fn server() -> Value {
        json!({"server": {"enabled": true, "bootstrap_expect": 1}})
    }
}

/// A folder of programs that answer as CNI plugins of these versions do.
pub fn cni_plugins(parent: &Path, client: &str, plugins: &[(&str, &str)]) -> Result<PathBuf> {
    let folder = parent.join(client);
    std::fs::create_dir(&folder)?;
    for (plugin, version) in plugins {
        let file = folder.join(plugin);
        std::fs::write(&file, format!("#!/bin/sh\necho CNI {plugin} plugin {version}\n"))?;
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o755))?;
    }
    Ok(folder)
}

/// Nomad's API without TLS or ACLs, as JSON in and JSON out.
pub struct Api(kube::Client);

impl Api {
    pub fn new(agent: &Agent) -> Result<Self> {
        Ok(Self(
            kube::Config::new(agent.http.http_url().parse()?).try_into()?,
        ))
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.0
            .request(Request::get(format!("/v1/{path}")).body(Vec::new())?)
            .await
            .with_context(|| path.to_owned())
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let request = Request::post(format!("/v1/{path}")).body(body.to_string().into_bytes())?;
        self.0
            .request(request)
            .await
            .with_context(|| format!("{path}: {body}"))
    }
}
