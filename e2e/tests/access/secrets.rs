//! No credential is printed, whoever repeats it.

use anyhow::Result;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, StatusCode};
use serde_json::json;
use zonewise_e2e::{Output, Zonewise};

use crate::gateway::{Gateway, authorization, kubeconfig, plugin};

const SECRET: &str = "q7Vx2LmP9sKd4RtB8nWc5YhZ";

#[track_caller]
fn assert_hidden(printed: &str) {
    for secret in [SECRET.to_owned(), BASE64_STANDARD.encode(format!("me:{SECRET}"))] {
        assert!(!printed.contains(&secret[4..16]), "{printed}");
    }
}

#[track_caller]
fn assert_refused_in_silence(output: &Output, words: &str) {
    output.assert_refused(words);
    assert_hidden(&output.stderr);
}

/// It repeats the credentials whole, cut short and decoded.
fn echo(status: StatusCode, headers: &HeaderMap) -> Response {
    let shown = authorization(headers);
    let decoded = BASE64_STANDARD.decode(shown.trim_start_matches("Basic "));
    let decoded = String::from_utf8(decoded.unwrap_or_default());
    let nomad = headers.get("x-nomad-token");
    (
        status,
        format!("no route: {shown} {shown:.25} {decoded:?} {nomad:?}"),
    )
        .into_response()
}

#[tokio::test]
async fn a_gateways_echo_is_redacted_in_reports_and_logs() -> Result<()> {
    let gateway = Gateway::start(|headers, _| echo(StatusCode::BAD_GATEWAY, headers)).await?;
    std::fs::write(gateway.file("token"), SECRET)?;
    for user in [
        json!({"token": SECRET}),
        json!({"tokenFile": "token"}),
        json!({"username": "me", "password": SECRET}),
        json!({"exec": plugin(&format!(r#"credential '{{"token": "{SECRET}"}}'"#))}),
    ] {
        let zonewise = gateway.as_user(&user)?;
        assert_refused_in_silence(&zonewise.output(&["nodes"]).await?, "no route");

        let controller = zonewise.env("RUST_LOG", "debug").spawn(&["--leader-elect"])?;
        controller.wait_for_log("will try again: no route").await?;
        assert_hidden(&controller.log());
    }
    Ok(())
}

#[tokio::test]
async fn an_echo_of_nomads_credentials_is_redacted() -> Result<()> {
    for status in [StatusCode::BAD_GATEWAY, StatusCode::FORBIDDEN] {
        let gateway = Gateway::start(move |headers, _| echo(status, headers)).await?;
        for (name, value) in [
            ("NOMAD_TOKEN", SECRET.to_owned()),
            ("NOMAD_HTTP_AUTH", format!("me:{SECRET}")),
            (
                "NOMAD_ADDR",
                format!("http://me:{SECRET}@{}", gateway.server.address()),
            ),
        ] {
            let zonewise = Zonewise::offline().env("NOMAD_ADDR", gateway.server.url());
            let output = zonewise.env(name, value).output(&["explain", "--nomad"]).await?;
            assert_refused_in_silence(&output, "no route");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_failed_plugins_output_is_not_printed() -> Result<()> {
    let gateway = Gateway::start(|_, _| StatusCode::UNAUTHORIZED.into_response()).await?;
    let status = format!(r#"'{{"token": "{SECRET}"}}'"#);
    let failing = format!("credential {status}; echo 'cannot cache {SECRET}' >&2; exit 3");
    for (script, words) in [
        (failing.clone(), "cannot cache [redacted]"),
        (format!("echo 'token: [{SECRET}'"), "printed no ExecCredential"),
    ] {
        let zonewise = gateway.as_user(&json!({"exec": plugin(&script)}))?;
        for command in [&["nodes"][..], &["run", "--once"], &["run"]] {
            assert_refused_in_silence(&zonewise.output(command).await?, words);
        }
    }

    let has_run = gateway.file("has-run").display().to_string();
    let later =
        format!(r#"[ -e {has_run} ] && {{ {failing}; }}; : > {has_run}; credential '{{"token": "first"}}'"#);
    let controller = gateway.as_user(&json!({"exec": plugin(&later)}))?.spawn(&[])?;
    controller.wait_for_log("failed (exit status: 3)").await?;
    assert_hidden(&controller.log());
    Ok(())
}

#[tokio::test]
async fn neither_help_nor_a_bad_kubeconfig_shows_a_secret() -> Result<()> {
    let zonewise = Zonewise::offline().env("ZONEWISE_EXTERNAL_ID", SECRET);
    for arguments in [["run", "--help"], ["run", "-h"], ["help", "run"]] {
        let help = zonewise.output(&arguments).await?.success()?;
        assert!(help.contains("ZONEWISE_EXTERNAL_ID"));
        assert_hidden(&help);
    }

    let file = tempfile::NamedTempFile::new()?;
    let server = "https://127.0.0.1:1";
    for (cluster, user, words) in [
        (
            json!({"server": server, "proxy-url": format!("ftp://me:{SECRET}@127.0.0.1:1")}),
            json!({}),
            "unsupported protocol",
        ),
        (json!({"server": server}), json!(SECRET), "no usable kubeconfig"),
        (
            json!({"server": server}),
            json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": "/bin/ls", "cmd-args": SECRET}}}),
            "exec plugin",
        ),
    ] {
        std::fs::write(&file, kubeconfig(&cluster, &user).to_string())?;
        let zonewise = Zonewise::offline().env("KUBECONFIG", file.path());
        assert_refused_in_silence(&zonewise.output(&["nodes"]).await?, words);
    }
    Ok(())
}

#[tokio::test]
async fn the_libraries_logs_are_redacted_too() -> Result<()> {
    let gateway = Gateway::start(|headers, _| echo(StatusCode::OK, headers)).await?;
    let zonewise = gateway.as_user(&json!({"token": SECRET}))?;
    let controller = zonewise.env("RUST_LOG", "trace").spawn(&[])?;
    controller.wait_for_log("no route").await?;
    assert_hidden(&controller.log());
    Ok(())
}

#[tokio::test]
async fn an_external_id_that_aws_quotes_is_redacted() -> Result<()> {
    let plane = crate::cluster().await?;
    let refusal = format!(
        "<ErrorResponse><Error><Code>ValidationError</Code><Message>Value '{SECRET}' at 'externalId' is bad</Message></Error></ErrorResponse>"
    );
    let aws = Gateway::start(move |_, _| (StatusCode::BAD_REQUEST, refusal.clone()).into_response()).await?;
    let role = zonewise_e2e::ec2::role_arn(zonewise_e2e::OTHER);
    let controller = Zonewise::new(plane.kubeconfig(), aws.server.url()).spawn(&[
        "--assume-role",
        &role,
        "--external-id",
        SECRET,
    ])?;
    controller.wait_for_log("at 'externalId'").await?;
    assert_hidden(&controller.log());
    Ok(())
}
