//! The same job against an EC2 that is not our own stand-in.

use anyhow::{Context, Result};
use zonewise_e2e::{Command, Node, Port, Process, Rig, Tool, eventually_some, run};

use crate::assert_zone;

/// Calls moto, which reads the service and the region from the signature but does not check it.
async fn call(url: &str, query: &str) -> Result<String> {
    let signature = "Authorization: AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/ec2/aws4_request, \
                     SignedHeaders=host, Signature=0";
    let mut curl = Command::new("curl");
    curl.args([
        "--fail",
        "--silent",
        "--show-error",
        "--noproxy",
        "*",
        "--header",
        signature,
    ]);
    run(curl.args(["--data", &format!("Version=2016-11-15&{query}"), url]))
        .await?
        .success()
}

fn element<'a>(xml: &'a str, name: &str) -> Result<&'a str> {
    let (_, rest) = xml
        .split_once(&format!("<{name}>"))
        .with_context(|| format!("no {name} in {xml}"))?;
    Ok(rest.split('<').next().unwrap_or_default())
}

#[tokio::test]
async fn nodes_are_labelled_from_moto() -> Result<()> {
    let port = Port::reserve()?;
    let url = port.http_url();
    let mut moto = Tool::Moto.command().await?;
    moto.env_clear().envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("MOTO_EC2_LOAD_DEFAULT_AMIS", "false"),
    ]);
    let _moto = Process::spawn(moto.args(["--host", "127.0.0.1", "--port", &port.number().to_string()]))?;
    let rig = Rig::start().await?;

    let describe = "Action=DescribeAvailabilityZones&ZoneName.1=us-east-1c";
    let zone = eventually_some("moto to answer", async || call(&url, describe).await.map(Some)).await?;
    let launch = "Action=RunInstances&ImageId=ami-12345678&MinCount=1&MaxCount=1&Placement.AvailabilityZone=us-east-1c";
    let mut provider_ids = Vec::new();
    for prefix in ["aws:///us-east-1c/", "aws:///"] {
        provider_ids.push(format!(
            "{prefix}{}",
            element(&call(&url, launch).await?, "instanceId")?
        ));
    }
    rig.join(&[
        Node::bare("with-zone").provider_id(&provider_ids[0]),
        Node::bare("without-zone").provider_id(&provider_ids[1]),
        Node::ec2("unknown-to-moto", "us-east-1c"),
    ])
    .await?;

    let output = rig
        .zonewise
        .clone()
        .env("AWS_ENDPOINT_URL", &url)
        .output(&["run", "--once"])
        .await?;

    assert_eq!(output.code, Some(1), "{output:?}");
    let id = element(&zone, "zoneId")?;
    for (node, id) in [
        ("with-zone", Some(id)),
        ("without-zone", Some(id)),
        ("unknown-to-moto", None),
    ] {
        assert_zone(&rig, node, Some("us-east-1c"), id).await?;
    }
    Ok(())
}
