//! `zones` on live clusters.

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::{ControlPlane, Node, OTHER, Zonewise};

#[tokio::test]
async fn live_clusters_are_compared_and_one_that_is_down_is_named() -> Result<()> {
    let (prod, mut data) = tokio::try_join!(ControlPlane::start(), ControlPlane::start())?;
    prod.api
        .create(&Node::ec2("p", "us-east-1b").labelled().json())
        .await?;
    data.api
        .create(&Node::ec2("d", "us-east-1a").account(OTHER).labelled().json())
        .await?;
    let mut files = Vec::new();
    for (name, plane) in [("prod", &prod), ("data", &data)] {
        let mut config = kube::config::Kubeconfig::read_from(plane.kubeconfig())?;
        let context = config.contexts[0]
            .context
            .as_mut()
            .expect("the kubeconfig has a context");
        (context.cluster, context.user) = (name.into(), Some(name.into()));
        (config.contexts[0].name, config.clusters[0].name) = (name.into(), name.into());
        config.auth_infos[0].name = name.into();
        files.push(plane.dir().join("renamed.kubeconfig"));
        std::fs::write(&files[files.len() - 1], serde_json::to_string(&config)?)?;
    }
    let zonewise = Zonewise::offline().env("KUBECONFIG", std::env::join_paths(files)?);
    let compare = ["zones", "--context", "prod", "--context", "data", "-o", "json"];

    let output = zonewise.output(&compare).await?;
    let presence = |name| json!({"names": [name], "nodes": 1, "pods": 0, "volumes": 0});
    let row = json!({"id": "use1-az1", "clusters": {"prod": presence("us-east-1b"), "data": presence("us-east-1a")}});
    assert_eq!((output.code, &output.json()?["zones"]), (Some(0), &json!([row])));

    data.kill_apiserver().await?;
    let output = zonewise.output(&compare).await?;
    assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""));
    assert!(
        output.stderr.contains("cannot read the cluster data"),
        "{}",
        output.stderr
    );
    Ok(())
}
