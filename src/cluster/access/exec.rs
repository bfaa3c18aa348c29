//! Runs a kubeconfig's exec plugin once.
//!
//! kube runs it three times to build a client, and again for each request in the last minute of a token.
//! `aws eks get-token` takes a second each time, and other plugins ask for a touch or a password.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::ByteString;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct ExecCredential {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

pub fn replace_with_credentials(user: &mut AuthInfo) -> Result<()> {
    let has_others = user.token.is_some() || user.token_file.is_some() || user.auth_provider.is_some();
    let Some(exec) = user.exec.take().filter(|_| !has_others) else {
        return Ok(());
    };
    let credentials = run(&exec)?;
    user.token = credentials.token.map(Into::into);
    if let Some((certificate, key)) = credentials
        .client_certificate_data
        .zip(credentials.client_key_data)
    {
        user.client_certificate_data = Some(base64(certificate));
        user.client_key_data = Some(base64(key).into());
    }
    Ok(())
}

fn base64(text: String) -> String {
    json!(ByteString(text.into_bytes()))
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

fn run(exec: &ExecConfig) -> Result<Credentials> {
    let program = exec
        .command
        .as_deref()
        .context("the kubeconfig's exec plugin has no command")?;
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
    let output = Command::new(program)
        .args(exec.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        // Piped input is the report's.
        .stdin(if is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            let hint = exec
                .install_hint
                .as_deref()
                .map(|hint| format!(". {}", hint.split_whitespace().collect::<Vec<_>>().join(" ")));
            anyhow!(
                "cannot run the kubeconfig's exec plugin {program}: {error}{}",
                hint.unwrap_or_default()
            )
        })?;
    ensure!(
        output.status.success(),
        "the kubeconfig's exec plugin {program} failed ({}); log in again",
        output.status
    );
    // Its output is a secret, so the parser's words are left out.
    let credential: Option<ExecCredential> = serde_saphyr::from_slice(&output.stdout).ok();
    Ok(credential
        .with_context(|| format!("the kubeconfig's exec plugin {program} printed no ExecCredential"))?
        .status)
}
