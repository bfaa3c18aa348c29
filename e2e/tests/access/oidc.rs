//! An issuer that takes each refresh token once.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::routing::{get, post};
use axum::{Form, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use zonewise_e2e::{Process, Server, Signal, Zonewise, eventually, run, run_with_input};

use crate::cluster;
use crate::gateway::{Gateway, authorization, empty_list, kubeconfig};

#[derive(Default)]
struct Account {
    /// How many refresh tokens have been spent. The valid one ends in this number.
    spent: usize,
    id_token: Option<String>,
    wants_client_in_form: bool,
    delay: Duration,
}

struct Issuer {
    server: Server,
    account: Arc<Mutex<Account>>,
}

fn jwt(expiry: u64) -> String {
    format!(
        "e30.{}.c2ln",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string())
    )
}

fn refresh_token(spent: usize) -> String {
    format!("1//rotating+token-{spent}")
}

async fn grant(
    State(account): State<Arc<Mutex<Account>>>,
    headers: HeaderMap,
    Form(form): Form<HashMap<String, String>>,
) -> (StatusCode, [(http::HeaderName, &'static str); 1], String) {
    let (status, reply, delay) = {
        let mut account = account.lock().expect("no holder panics");
        let knows_client = match account.wants_client_in_form {
            true => form.get("client_id").is_some_and(|id| id == "kubernetes"),
            false => authorization(&headers).starts_with("Basic "),
        };
        if knows_client && form["refresh_token"] == refresh_token(account.spent) {
            account.spent += 1;
            let tokens = json!({"access_token": "unused", "id_token": account.id_token, "refresh_token": refresh_token(account.spent)});
            (StatusCode::OK, tokens, account.delay)
        } else {
            let refusal = json!({"error": "invalid_grant", "error_description": form["refresh_token"]});
            (StatusCode::BAD_REQUEST, refusal, Duration::ZERO)
        }
    };
    tokio::time::sleep(delay).await;
    (status, [(CONTENT_TYPE, "application/json")], reply.to_string())
}

impl Issuer {
    async fn start() -> Result<Self> {
        let account = Arc::new(Mutex::new(Account {
            id_token: Some(jwt(4_000_000_000)),
            ..Account::default()
        }));
        let discover = async |headers: HeaderMap| {
            let host = headers[HOST].to_str().unwrap_or_default();
            json!({"token_endpoint": format!("http://{host}/token")}).to_string()
        };
        let router = Router::new()
            .route("/realm/.well-known/openid-configuration", get(discover))
            .route("/token", post(grant))
            .with_state(account.clone());
        Ok(Self {
            server: Server::start(router).await?,
            account,
        })
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().expect("no holder panics")
    }

    /// One whose ID token has expired.
    fn user(&self) -> Value {
        let config = json!({
            "idp-issuer-url": format!("{}/realm/", self.server.url()), "client-id": "kubernetes",
            "id-token": jwt(1), "refresh-token": refresh_token(self.account().spent),
        });
        json!({"auth-provider": {"name": "oidc", "config": config}})
    }

    #[track_caller]
    fn assert_stored(&self, spent: usize, kubeconfig: &Path) {
        assert_eq!(self.account().spent, spent);
        let text = fs::read_to_string(kubeconfig).unwrap();
        assert!(text.contains(&refresh_token(spent)), "{text}");
        assert!(!kubeconfig.with_added_extension("lock").exists());
    }
}

async fn issuer_and_server() -> Result<(Issuer, Gateway)> {
    Ok((Issuer::start().await?, Gateway::start(|_, _| empty_list()).await?))
}

#[tokio::test]
async fn kubectl_goes_on_from_the_tokens_that_were_stored() -> Result<()> {
    let (plane, issuer) = (cluster().await?, Issuer::start().await?);
    plane
        .shell("kubectl create serviceaccount me && kubectl create clusterrolebinding me --clusterrole cluster-admin --serviceaccount default:me")
        .await?;
    // A service account's token is a JWT that this API server takes.
    let id_token = plane.kubectl(&["create", "token", "me"]).await?.trim().to_owned();
    issuer.account().id_token = Some(id_token.clone());

    let [clusters, link, users, shadowed] =
        ["clusters", "link", "users", "shadowed"].map(|name| plane.dir().join(name));
    let mut first = kubeconfig(
        &json!({"server": plane.url(), "certificate-authority": plane.ca_file()}),
        &json!({}),
    );
    first["users"] = json!([]);
    fs::write(&clusters, first.to_string())?;
    let user = format!(
        "# Mine.\nusers:\n- name: other\n  user: {{tokenFile: relative}}\n- name: me\n  user: {}\n",
        issuer.user()
    );
    fs::write(&users, &user)?;
    fs::write(&shadowed, &user)?;
    fs::set_permissions(&users, fs::Permissions::from_mode(0o640))?;
    symlink(&users, &link)?;
    let files = std::env::join_paths([&clusters, &link, &shadowed])?;

    let zonewise = Zonewise::offline().env("KUBECONFIG", &files);
    zonewise.output(&["nodes"]).await?.success()?;
    zonewise.output(&["nodes"]).await?.success()?;

    issuer.assert_stored(1, &link);
    let with_new_refresh_token = user.replace(&refresh_token(0), &refresh_token(1));
    assert_eq!(
        fs::read_to_string(&users)?,
        with_new_refresh_token.replace(&jwt(1), &id_token)
    );
    assert_eq!(fs::metadata(&users)?.mode() & 0o777, 0o640);
    assert_eq!(fs::read_to_string(&clusters)?, first.to_string());
    assert_eq!(fs::read_to_string(&shadowed)?, user);

    fs::write(&users, fs::read_to_string(&users)?.replace(&id_token, &jwt(1)))?;
    let mut kubectl = plane.kubectl_command().await?;
    run(kubectl.env("KUBECONFIG", &files).args(["get", "nodes"]))
        .await?
        .success()?;
    issuer.assert_stored(2, &link);
    Ok(())
}

#[tokio::test]
async fn programs_that_start_together_spend_one_token() -> Result<()> {
    let (issuer, gateway) = issuer_and_server().await?;
    issuer.account().wants_client_in_form = true;
    issuer.account().delay = Duration::from_millis(500);
    let mut user = issuer.user();
    let config = user["auth-provider"]["config"].as_object_mut();
    config.context("it has a config")?.remove("id-token");
    let zonewise = gateway.as_user(&user)?;

    let mut controller = zonewise.spawn(&["--leader-elect"])?;
    for output in futures::future::try_join_all((0..3).map(|_| zonewise.output(&["nodes"]))).await? {
        output.success()?;
    }
    // It may hold the kubeconfig's lock just now.
    controller.terminate().await?;

    issuer.assert_stored(1, &gateway.file("kubeconfig"));
    let bearer = format!("Bearer {}", jwt(4_000_000_000));
    assert!(gateway.shown().iter().all(|shown| *shown == bearer));
    Ok(())
}

#[tokio::test]
async fn no_token_is_spent_where_the_next_cannot_be_stored() -> Result<()> {
    let (issuer, gateway) = issuer_and_server().await?;
    let zonewise = gateway.as_user(&issuer.user())?;
    let (before, lock) = (
        fs::read_to_string(gateway.file("kubeconfig"))?,
        gateway.file("kubeconfig.lock"),
    );

    fs::write(&lock, "")?;
    zonewise
        .output(&["nodes"])
        .await?
        .assert_refused("kubeconfig.lock");
    fs::remove_file(&lock).context("the lock was another's")?;

    let binary = Zonewise::binary()?.display().to_string();
    let file = gateway.file("kubeconfig").display().to_string();
    for script in [
        format!("cat | {binary} nodes --kubeconfig /dev/stdin"),
        // As good as a full disk.
        format!("trap '' XFSZ; ulimit -f 2; {binary} nodes --kubeconfig {file}"),
    ] {
        let mut shell = zonewise_e2e::Command::new("/bin/sh");
        let output = run_with_input(shell.args(["-c", &script]), &before).await?;
        output.assert_refused("could not be stored");
    }

    issuer.assert_stored(0, &gateway.file("kubeconfig"));
    assert_eq!(fs::read_to_string(gateway.file("kubeconfig"))?, before);
    Ok(())
}

#[tokio::test]
async fn a_spent_token_is_stored_however_the_command_ends() -> Result<()> {
    let (issuer, gateway) = issuer_and_server().await?;
    let file = gateway.file("kubeconfig");
    issuer.account().delay = Duration::from_secs(8);

    let zonewise = gateway.as_user(&issuer.user())?;
    let output = zonewise.output(&["nodes", "--request-timeout", "5"]).await?;
    output.assert_refused("--request-timeout");
    issuer.assert_stored(1, &file);
    issuer.account().delay = Duration::from_secs(2);

    for (command, signal) in [
        ("nodes", Signal::INT),
        ("nodes", Signal::TERM),
        ("run", Signal::TERM),
    ] {
        let before = issuer.account().spent;
        let mut process = Process::spawn(&mut gateway.as_user(&issuer.user())?.command(&[command])?)?;
        eventually("the token to be spent", async || {
            Ok(issuer.account().spent > before)
        })
        .await?;
        process.signal(signal)?;
        process.wait().await?;
        issuer.assert_stored(before + 1, &file);
    }

    issuer.account().id_token = None;
    let zonewise = gateway.as_user(&issuer.user())?;
    zonewise
        .output(&["explain", "pod"])
        .await?
        .assert_refused("no ID token");
    issuer.assert_stored(5, &file);
    Ok(())
}

#[tokio::test]
async fn an_issuers_refusal_is_quoted_without_the_token() -> Result<()> {
    let (issuer, gateway) = issuer_and_server().await?;
    let zonewise = gateway.as_user(&issuer.user())?;
    issuer.account().spent = 7;
    let output = zonewise.output(&["nodes"]).await?;
    output.assert_refused("invalid_grant [redacted]; log in again");
    Ok(())
}
