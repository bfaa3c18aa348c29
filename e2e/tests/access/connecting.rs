//! Kubeconfigs, flags and proxies.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use zonewise_e2e::{ControlPlane, Proxy, Zonewise};

use crate::{cluster, pod};

const NOWHERE: &str = "http://127.0.0.1:1";

fn admin(plane: &ControlPlane) -> Result<Value> {
    Ok(serde_json::from_slice(&std::fs::read(plane.kubeconfig())?)?)
}

pub fn token(plane: &ControlPlane) -> Result<String> {
    Ok(admin(plane)?["users"][0]["user"]["token"]
        .as_str()
        .context("the administrator has a token")?
        .to_owned())
}

pub fn save(plane: &ControlPlane, name: &str, text: impl ToString) -> Result<PathBuf> {
    let file = plane.dir().join(name);
    std::fs::write(&file, text.to_string())?;
    Ok(file)
}

pub fn with_user(plane: &ControlPlane, user: Value) -> Result<Zonewise> {
    let mut kubeconfig = admin(plane)?;
    kubeconfig["users"][0]["user"] = user;
    Ok(Zonewise::offline().env("KUBECONFIG", save(plane, "user.kubeconfig", kubeconfig)?))
}

async fn assert_connects(zonewise: &Zonewise, flags: &[&str]) -> Result<()> {
    let report = zonewise.output(&[flags, &["nodes"]].concat()).await?.success();
    assert!(
        report
            .with_context(|| format!("{flags:?}"))?
            .starts_with("2 nodes: 2 ok")
    );
    Ok(())
}

#[tokio::test]
async fn what_kubectl_accepts_is_accepted() -> Result<()> {
    let plane = cluster().await?;
    let empty = save(
        &plane,
        "empty.kubeconfig",
        "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\n",
    )?;
    let files = std::env::join_paths([&plane.dir().join("missing"), &empty, plane.kubeconfig()])?;
    let zonewise = Zonewise::offline()
        .env("KUBECONFIG", files)
        .env("HTTPS_PROXY", NOWHERE)
        .env("NO_PROXY", "example.com,");
    assert_connects(&zonewise, &["--request-timeout", "20s"]).await?;
    assert_connects(&zonewise, &["--as", "someone", "--as-group", "system:masters"]).await?;
    zonewise
        .output(&["nodes", "--as", "someone"])
        .await?
        .assert_refused("forbids you to list nodes");
    zonewise
        .output(&["nodes", "--token", "wrong"])
        .await?
        .assert_refused("refused the credentials");
    zonewise
        .output(&["nodes", "--kubeconfig", "missing"])
        .await?
        .assert_refused("missing");
    assert_eq!(zonewise.output(&["-n", "shop", "explain"]).await?.code, Some(1));

    let (url, token, authority) = (plane.url(), token(&plane)?, plane.ca_file().display().to_string());
    let bare = Zonewise::offline();
    assert_connects(
        &bare,
        &[
            "-s",
            &url,
            "--token",
            &token,
            "--certificate-authority",
            &authority,
        ],
    )
    .await?;
    assert_connects(
        &bare,
        &["--server", &url, "--token", &token, "--insecure-skip-tls-verify"],
    )
    .await?;
    bare.output(&["nodes", "--server", &url, "--token", &token])
        .await?
        .assert_refused("certificate");
    Ok(())
}

#[tokio::test]
async fn an_exec_plugin_runs_once_however_soon_its_token_expires() -> Result<()> {
    let plane = cluster().await?;
    let status = json!({"token": token(&plane)?, "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let runs = plane.dir().join("runs");
    let variables = json!([{"name": "REPLY", "value": json!({"status": status}).to_string()}, {"name": "RUNS", "value": runs}]);
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >> "$RUNS"; echo "$REPLY""#;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "/bin/sh", "args": ["-c", script], "env": variables});
    let output = with_user(&plane, json!({"exec": exec}))?
        .output(&["explain", "-A"])
        .await?;
    assert_eq!(output.code, Some(1), "{output:?}");
    let request: Value = serde_json::from_slice(&std::fs::read(runs)?).context("it ran more than once")?;
    assert_eq!(request["kind"], "ExecCredential");

    let missing = json!({"exec": {"command": "/nonexistent/aws", "installHint": "Install the AWS CLI."}});
    with_user(&plane, missing)?
        .output(&["nodes"])
        .await?
        .assert_refused("Install the AWS CLI.");
    Ok(())
}

#[tokio::test]
async fn a_version_1_certificate_is_named_as_the_cause() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let certificate = save(&plane, "version-1.crt", include_str!("version-1.crt"))?;
    let user = json!({"client-certificate": certificate, "client-key": plane.service_account_key()});
    with_user(&plane, user)?
        .output(&["nodes"])
        .await?
        .assert_refused("X.509 version 1");
    Ok(())
}

/// SOCKS5 with no password, which takes every connection to `target`.
async fn serve_socks(listener: TcpListener, target: String) -> Result<()> {
    loop {
        let (mut client, _) = listener.accept().await?;
        let mut request = [0; 300];
        for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
            anyhow::ensure!(
                client.read(&mut request).await? > 0 && request[0] == 5,
                "this is not SOCKS5"
            );
            client.write_all(reply).await?;
        }
        let mut server = TcpStream::connect(&target).await?;
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    }
}

#[tokio::test]
async fn a_server_is_reached_through_a_socks_proxy() -> Result<()> {
    let plane = cluster().await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut kubeconfig = admin(&plane)?;
    // Only the proxy knows the real port.
    kubeconfig["clusters"][0]["cluster"]["server"] = json!("https://127.0.0.1:1");
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = json!(format!("socks5://{}", listener.local_addr()?));
    let zonewise = Zonewise::offline().env("KUBECONFIG", save(&plane, "socks.kubeconfig", kubeconfig)?);
    tokio::select! {
        ended = serve_socks(listener, plane.url().replace("https://", "")) => ended,
        connected = assert_connects(&zonewise, &[]) => connected,
    }
}

#[tokio::test]
async fn a_slow_server_meets_the_request_timeout() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let proxy = Proxy::start(plane.kubeconfig()).await?;
    proxy.slow_down(Duration::from_secs(20));
    proxy
        .front(&Zonewise::offline())
        .output(&["nodes", "--request-timeout", "1"])
        .await?
        .assert_refused("time");
    Ok(())
}

#[tokio::test]
async fn pages_that_travel_together_lose_no_pod_and_none_is_read_where_none_waits() -> Result<()> {
    let plane = cluster().await?;
    plane
        .api
        .create_all((0..2500).map(|index| pod(&format!("p{index}"), json!({"nodeName": "a"}))))
        .await?;
    let proxy = Proxy::start(plane.kubeconfig()).await?;
    let zonewise = proxy.front(&Zonewise::offline());
    zonewise.output(&["explain", "-n", "default"]).await?.success()?;
    assert_eq!(proxy.seen(|seen| seen.is_pod_list()).len(), 0);

    let report = zonewise.output(&["zones", "-o", "json"]).await?.json()?;
    assert_eq!(report["zones"][1]["clusters"]["test"]["pods"], 2500);
    assert_eq!(proxy.seen(|seen| seen.is_pod_list()).len(), 3);
    Ok(())
}
