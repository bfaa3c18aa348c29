//! Which of a user's credentials are used, and when they are renewed.

use std::time::{Duration, Instant};

use anyhow::Result;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::RETRY_AFTER;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use zonewise_e2e::{eventually, run};

use crate::cluster;
use crate::connecting::{save, token, with_user};
use crate::gateway::{Gateway, authorization, empty_list, plugin};

#[tokio::test]
async fn the_credentials_are_those_that_kubectl_chooses() -> Result<()> {
    let plane = cluster().await?;
    let good = token(&plane)?;
    let good_file = save(&plane, "good", format!(" {good}\r\n"))?;
    let wrong_file = save(&plane, "wrong", "wrong\n")?;
    let blank_file = save(&plane, "blank", "\n")?;
    let exec = plugin(&format!(
        r#"credential '{{"token": "{good}", "clientKeyData": ""}}'"#
    ));
    let (certificate, key) = (plane.ca_file(), plane.service_account_key());
    let stale = json!({"name": "oidc", "config": {"idp-issuer-url": "http://127.0.0.1:1", "client-id": "a"}});
    for (user, connects) in [
        (json!({"tokenFile": good_file}), true),
        (json!({"tokenFile": good_file, "token": "wrong"}), true),
        (json!({"tokenFile": wrong_file, "token": good}), false),
        (json!({"tokenFile": "missing", "token": good}), true),
        (json!({"tokenFile": blank_file, "token": good}), true),
        (json!({"tokenFile": "missing", "exec": exec}), false),
        (json!({"token": "", "exec": exec}), true),
        (json!({"token": "wrong", "exec": exec}), false),
        (json!({"username": "a", "password": "b", "exec": exec}), false),
        (
            json!({"client-certificate": certificate, "client-key": key, "exec": exec}),
            false,
        ),
        (json!({"client-key": key, "exec": exec}), true),
        (json!({"token": good, "auth-provider": stale}), true),
        (json!({"token": good, "username": "a"}), false),
        (
            json!({"tokenFile": "", "username": "", "password": "", "as": "", "client-certificate": "", "client-key": "",
                   "client-certificate-data": "", "client-key-data": "", "exec": exec}),
            true,
        ),
    ] {
        let ours = with_user(&plane, user.clone())?.output(&["nodes"]).await?;
        let mut kubectl = plane.kubectl_command().await?;
        kubectl.env("KUBECONFIG", plane.dir().join("user.kubeconfig"));
        let theirs = run(kubectl.args(["get", "nodes"])).await?;
        assert_eq!(theirs.code == Some(0), connects, "{user}: {theirs:?}");
        assert_eq!(ours.code, Some(if connects { 0 } else { 2 }), "{user}: {ours:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_token_is_trimmed_and_one_that_cannot_be_sent_is_named() -> Result<()> {
    let gateway = Gateway::start(|_, _| empty_list()).await?;
    std::fs::write(gateway.file("token"), "from-the-file")?;
    for (user, flags) in [
        (json!({"token": "abc\n"}), &[][..]),
        (json!({"exec": plugin(r#"credential '{"token": " abc "}'"#)}), &[]),
        (json!({"tokenFile": "token"}), &["--token", "abc\r\n"]),
    ] {
        let zonewise = gateway.as_user(&user)?;
        zonewise.output(&[&["nodes"], flags].concat()).await?.success()?;
        assert_eq!(gateway.shown().last().map(String::as_str), Some("Bearer abc"));
    }
    for command in [&["nodes"][..], &["run", "--once"]] {
        let zonewise = gateway.as_user(&json!({"token": "a\nb"}))?;
        zonewise.output(command).await?.assert_refused("line break");
    }
    Ok(())
}

#[tokio::test]
async fn a_plugin_is_run_again_once_its_token_is_refused() -> Result<()> {
    let gateway = Gateway::start(|headers, _| match authorization(headers) {
        "Bearer second" => empty_list(),
        _ => StatusCode::UNAUTHORIZED.into_response(),
    })
    .await?;
    let runs = gateway.file("runs").display().to_string();
    let script = format!(
        r#"[ -e {runs} ] && token=second || token=first; echo $token >> {runs}; credential '{{"token": "'$token'"}}'"#
    );
    let zonewise = gateway.as_user(&json!({"exec": plugin(&script)}))?;
    zonewise.output(&["nodes"]).await?.success()?;
    assert_eq!(std::fs::read_to_string(runs)?, "first\nsecond\n");
    Ok(())
}

#[tokio::test]
async fn the_controller_renews_what_expires_and_rereads_what_is_refused() -> Result<()> {
    let gateway = Gateway::start(|_, _| StatusCode::BAD_GATEWAY.into_response()).await?;
    let (token, has_shown) = (gateway.file("token"), async |gateway: &Gateway, token: &str| {
        eventually(token, async || {
            Ok(gateway.shown().contains(&format!("Bearer {token}")))
        })
        .await
    });
    let expiry = Timestamp::now() + Duration::from_secs(8);
    let script = format!(
        r#"read -r token < {}; credential '{{"token": "'$token'", "expirationTimestamp": "{expiry:.0}"}}'"#,
        token.display()
    );
    std::fs::write(&token, "first\n")?;
    let _controller = gateway.as_user(&json!({"exec": plugin(&script)}))?.spawn(&[])?;
    has_shown(&gateway, "first").await?;
    std::fs::write(&token, "second\n")?;
    has_shown(&gateway, "second").await?;

    let gateway = Gateway::start(|_, _| StatusCode::UNAUTHORIZED.into_response()).await?;
    let _controller = gateway.as_user(&json!({"tokenFile": token}))?.spawn(&[])?;
    has_shown(&gateway, "second").await?;
    std::fs::write(&token, "third\n")?;
    has_shown(&gateway, "third").await
}

#[tokio::test]
async fn any_server_error_with_retry_after_is_tried_again() -> Result<()> {
    for status in [429, 500, 502, 503] {
        let status = StatusCode::from_u16(status)?;
        let gateway = Gateway::start(move |_, earlier| match earlier {
            0 => (status, [(RETRY_AFTER, "1")]).into_response(),
            _ => empty_list(),
        })
        .await?;
        let started = Instant::now();
        gateway.as_user(&json!({}))?.output(&["nodes"]).await?.success()?;
        assert!(started.elapsed() >= Duration::from_secs(1), "{status}");
    }
    for (status, seconds) in [(500, "0"), (500, "never"), (500, "3600"), (400, "1")] {
        let reply = (
            StatusCode::from_u16(status)?,
            [(RETRY_AFTER, seconds)],
            "out of order",
        );
        let gateway = Gateway::start(move |_, _| reply.clone().into_response()).await?;
        let zonewise = gateway.as_user(&json!({}))?;
        zonewise.output(&["nodes"]).await?.assert_refused("out of order");
    }
    Ok(())
}
