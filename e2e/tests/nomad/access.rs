//! `--nomad` on a server with mutual TLS and ACLs.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zonewise_e2e::{Tool, Zonewise, eventually_some, run_with_input};

use crate::agents::Agent;
use crate::sandbox;

const SECRET: &str = "hunter2";

#[tokio::test]
async fn nomads_own_variables_work_and_a_missing_right_is_named() -> Result<()> {
    sandbox::run_inside(async || {
        let folder = tempfile::tempdir()?;
        let file = |name: &str| folder.path().join(name).display().to_string();
        let nomad = async |line: &str, variables: &[(&str, String)], input: &str| {
            let mut command = Tool::Nomad.command().await?;
            command.args(line.split(' ')).current_dir(folder.path()).envs(variables.iter().cloned());
            run_with_input(&mut command, input).await?.success()
        };
        for line in ["tls ca create", "tls cert create -server", "tls cert create -cli"] {
            nomad(line, &[], "").await?;
        }
        let mut settings = Agent::server();
        settings["acl"] = json!({"enabled": true});
        settings["tls"] = json!({
            "http": true, "verify_https_client": true, "ca_file": file("nomad-agent-ca.pem"),
            "cert_file": file("global-server-nomad.pem"), "key_file": file("global-server-nomad-key.pem"),
        });
        let server = Agent::start(&settings).await?;
        let mut variables = vec![
            ("NOMAD_ADDR", format!("https://{}", server.http.address())),
            ("NOMAD_CACERT", file("nomad-agent-ca.pem")),
            ("NOMAD_CLIENT_CERT", file("global-cli-nomad.pem")),
            ("NOMAD_CLIENT_KEY", file("global-cli-nomad-key.pem")),
            ("NOMAD_TLS_SERVER_NAME", "server.global.nomad".into()),
            ("NOMAD_REGION", "global".into()),
        ];
        let anonymous = variables.iter().fold(Zonewise::offline(), |zonewise, (name, value)| zonewise.env(name, value));
        let secret_of = |json: String| Some(serde_json::from_str::<Value>(&json).ok()?["SecretID"].as_str()?.to_owned());
        let root = eventually_some("the first token", async || Ok(secret_of(nomad("acl bootstrap -json", &variables, "").await?))).await?;
        variables.push(("NOMAD_TOKEN", root.clone()));
        nomad("namespace apply shop", &variables, "").await?;
        let task = json!({"Name": "main", "Driver": "raw_exec", "Config": {"command": SECRET}, "Env": {"PASSWORD": SECRET},
                          "Templates": [{"DestPath": "local/a", "EmbeddedTmpl": SECRET}]});
        let job = json!({"Job": {"ID": "web", "Namespace": "shop", "TaskGroups": [{"Name": "app", "Tasks": [task]}]}});
        nomad("job run -detach -json -", &variables, &job.to_string()).await?;
        let with_policy = async |name: &str, policy: &str| {
            nomad(&format!("acl policy apply {name} -"), &variables, policy).await?;
            let token = secret_of(nomad(&format!("acl token create -json -policy={name}"), &variables, "").await?);
            anyhow::Ok(anonymous.clone().env("NOMAD_NAMESPACE", "shop").env("NOMAD_TOKEN", token.context("no token")?))
        };

        let admin = anonymous.clone().env("NOMAD_TOKEN", &root);
        for format in ["table", "json", "yaml", "html"] {
            let output = admin.output(&["explain", "--nomad", "-A", "-o", format]).await?;
            let printed = output.stdout + &output.stderr;
            assert_eq!(output.code, Some(1), "{printed}");
            assert!(printed.contains("shop/web/app") && !printed.contains(SECRET) && !printed.contains(&root), "{printed}");
        }
        admin.output(&["segments", "--nomad"]).await?.success()?;
        admin.output(&["explain", "--nomad", "web"]).await?.assert_refused("no job web in the namespace default");
        admin.output(&["explain", "--nomad", "-n", "shpo"]).await?.assert_refused("no namespace shpo");
        admin.clone().without_env("NOMAD_CACERT").output(&["explain", "--nomad"]).await?.assert_refused("certificate");
        anonymous.output(&["explain", "--nomad"]).await?.assert_refused("set NOMAD_TOKEN");

        let jobs = r#"namespace "shop" { capabilities = ["read-job"] }"#;
        let no_nodes = with_policy("jobs", jobs).await?;
        no_nodes.output(&["explain", "--nomad", "web"]).await?.assert_refused(r#"node { policy = "read" }"#);
        let reader = with_policy("reader", &format!("{jobs}\nnode {{ policy = \"read\" }}")).await?;
        reader.output(&["segments", "--nomad"]).await?.assert_refused("csi-list-volume");
        let report = reader.output(&["explain", "--nomad", "web", "-o", "json"]).await?.json()?;
        assert_eq!(report["pods"][0]["notJudged"], json!(["allocations in any namespace where the token lacks read-job"]));
        Ok(())
    })
    .await
}
