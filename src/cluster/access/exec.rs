//! Runs a kubeconfig's exec plugin. Its standard output is a secret, also when it fails.

use std::io::{IsTerminal, Write};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::credentials::{Authorization, ClientCertificate, Credentials};
use crate::secret::{self, Secret};

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

pub fn run(exec: &ExecConfig) -> Result<Credentials> {
    let program = exec
        .command
        .as_deref()
        .context("the kubeconfig's exec plugin has no command")?;
    let output = command(program, exec).output().map_err(|error| {
        let hint = exec
            .install_hint
            .as_deref()
            .map(|hint| format!(". {}", hint.split_whitespace().collect::<Vec<_>>().join(" ")));
        anyhow!(
            "cannot run the kubeconfig's exec plugin {program}: {error}{}",
            hint.unwrap_or_default()
        )
    })?;
    // The parser's words are left out, as they quote its input.
    let status = serde_saphyr::from_slice::<ExecCredential>(&output.stdout)
        .ok()
        .map(|credential| credential.status);
    pass_on_stderr(&output, status.as_ref());
    ensure!(
        output.status.success(),
        "the kubeconfig's exec plugin {program} failed ({}); log in again",
        output.status
    );
    status
        .with_context(|| format!("the kubeconfig's exec plugin {program} printed no ExecCredential"))?
        .into_credentials()
        .with_context(|| format!("cannot use what the kubeconfig's exec plugin {program} printed"))
}

fn command(program: &str, exec: &ExecConfig) -> Command {
    let is_interactive =
        exec.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut spec = json!({"interactive": is_interactive});
    if let Some(cluster) = &exec.cluster {
        spec["cluster"] = json!(cluster);
    }
    let request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = exec
        .env
        .iter()
        .flatten()
        .filter_map(|variable| variable.get("name").zip(variable.get("value")));
    let mut command = Command::new(program);
    command
        .args(exec.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string());
    // Piped input is the report's.
    if is_interactive {
        command.stdin(Stdio::inherit());
    }
    // A person must see a prompt at once. A log can wait until it is known what to leave out.
    if is_interactive || std::io::stderr().is_terminal() {
        command.stderr(Stdio::inherit());
    }
    command
}

fn pass_on_stderr(output: &Output, status: Option<&Status>) {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let secrets = status
        .into_iter()
        .flat_map(|status| [&status.token, &status.client_key_data])
        .filter_map(Option::as_deref);
    let _secrets: Vec<Secret> = secrets.chain([stdout.trim()]).map(Secret::new).collect();
    let words = secret::redact(&String::from_utf8_lossy(&output.stderr));
    let _ = std::io::stderr().write_all(words.as_bytes());
}

impl Status {
    fn into_credentials(self) -> Result<Credentials> {
        let given = |field: Option<String>| field.filter(|text| !text.is_empty());
        let token = given(self.token);
        let certificate = match (given(self.client_certificate_data), given(self.client_key_data)) {
            (Some(chain), Some(key)) => Some(ClientCertificate {
                chain,
                key: Secret::new(&key),
            }),
            (None, None) if token.is_some() => None,
            (None, None) => bail!("it has neither a token nor a certificate"),
            _ => bail!("it has only one of a certificate and its key"),
        };
        let credentials = Credentials {
            authorization: token.as_deref().map(Authorization::bearer).transpose()?,
            certificate,
            renew_at: None,
        };
        Ok(match self.expiration_timestamp {
            Some(Time(expiry)) => credentials.expiring(expiry),
            None => credentials,
        })
    }
}
