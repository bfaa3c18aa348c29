//! Whose ConfigMap live reports believe.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::{controller_state, namespace};

use crate::cluster::Cluster;

#[tokio::test]
async fn reports_believe_one_config_map_and_name_the_rest() -> Result<()> {
    let cluster = Cluster::start().await?;
    let api = &cluster.rig.api;
    let zones = r#"[{"name": "us-east-1a", "id": "use1-az6"}]"#;
    let state = |namespace, style| controller_state(namespace, Some(style), zones);
    let style = async |flags: &[&str]| -> Result<(Value, String)> {
        let output = cluster
            .rig
            .admin()
            .output(&[&["nodes", "-o", "json"], flags].concat())
            .await?;
        Ok((output.json()?["style"].take(), output.stderr))
    };
    api.create(&namespace("tenant")).await?;
    api.create(&state("tenant", "id")).await?;

    let (in_force, notes) = style(&["-n", "tenant"]).await?;
    assert_eq!(in_force, "name");
    assert!(notes.contains("--controller-namespace tenant"), "{notes}");
    assert_eq!(
        style(&["--controller-namespace", "tenant"]).await?,
        (json!("id"), String::new())
    );

    // The context's namespace counts live, and a snapshot remembers that.
    api.create(&state("default", "id")).await?;
    let file = cluster.rig.plane.dir().join("snapshot.json");
    std::fs::write(&file, cluster.rig.admin().output(&["snapshot"]).await?.success()?)?;
    assert_eq!(style(&[]).await?.0, "id");
    assert_eq!(style(&["-f", &file.to_string_lossy()]).await?.0, "id");

    api.create(&state("zonewise", "name")).await?;
    assert_eq!(style(&[]).await?.0, "name");
    Ok(())
}
