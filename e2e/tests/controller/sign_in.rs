//! IRSA, EKS Pod Identity and the instance profile, each with the environment that a pod would have.
//!
//! All three sign in to the stand-in's second account, whose nodes no other key can see.

use std::path::PathBuf;

use anyhow::Result;
use zonewise_e2e::ec2::{POD_IDENTITY_PATH, role_arn};
use zonewise_e2e::{Fault, HOME, Node, OTHER, Rig, ZONE_ID, Zonewise};

fn without_keys(rig: &Rig) -> Zonewise {
    rig.zonewise
        .clone()
        .without_env("AWS_ACCESS_KEY_ID")
        .without_env("AWS_SECRET_ACCESS_KEY")
}

fn token_file(rig: &Rig) -> PathBuf {
    rig.plane.dir().join("aws-token")
}

/// As the kubelet does. The token before it no longer works.
fn rotate_token(rig: &Rig, token: &'static str) -> Result<()> {
    std::fs::write(token_file(rig), token)?;
    rig.ec2.trust_token(token);
    Ok(())
}

fn irsa(rig: &Rig) -> Zonewise {
    without_keys(rig)
        .env("AWS_ROLE_ARN", role_arn(OTHER))
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", token_file(rig))
}

fn pod_identity(rig: &Rig) -> Zonewise {
    let agent = format!("{}{POD_IDENTITY_PATH}", rig.ec2.url());
    without_keys(rig)
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent)
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token_file(rig))
}

/// Instance metadata is on only together with the stand-in's address, so the real one is never asked.
fn instance_profile(rig: &Rig) -> Zonewise {
    without_keys(rig)
        .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", rig.ec2.url())
        .without_env("AWS_EC2_METADATA_DISABLED")
}

async fn join_and_wait(rig: &Rig, name: &str, account: &'static str) -> Result<()> {
    let node = [Node::ec2(name, "us-east-1a").account(account)];
    rig.join(&node).await?;
    rig.wait_until_labelled(&node).await
}

/// Labels a node, again after the credentials have expired, and then through a further role.
async fn works_with(rig: &Rig, zonewise: &Zonewise) -> Result<()> {
    rotate_token(rig, "first-token")?;
    let mut controller = zonewise.start(&[]).await?;
    join_and_wait(rig, "first", OTHER).await?;

    let sign_ins = rig.ec2.sign_ins();
    rotate_token(rig, "second-token")?;
    rig.ec2.fail_next_lookups(1, Fault::ExpiredCredentials);
    join_and_wait(rig, "after-expiry", OTHER).await?;
    assert!(rig.ec2.sign_ins() > sign_ins, "it signs in again");
    controller.terminate().await?;

    let _controller = zonewise.start(&["--assume-role", &role_arn(HOME)]).await?;
    join_and_wait(rig, "through-a-role", HOME).await
}

#[tokio::test]
async fn irsa_signs_in_and_reads_a_rotated_token() -> Result<()> {
    let rig = Rig::start().await?;
    works_with(&rig, &irsa(&rig)).await
}

#[tokio::test]
async fn pod_identity_signs_in_and_reads_a_rotated_token() -> Result<()> {
    let rig = Rig::start().await?;
    works_with(&rig, &pod_identity(&rig)).await
}

#[tokio::test]
async fn the_instance_profile_signs_in_and_the_metadata_gives_the_region() -> Result<()> {
    let rig = Rig::start().await?;
    let zonewise = instance_profile(&rig).without_env("AWS_REGION");
    works_with(&rig, &zonewise).await
}

#[tokio::test]
async fn a_token_that_is_refused_ends_once_with_the_cure_and_is_not_printed() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&[Node::ec2("a", "us-east-1a")]).await?;
    rig.ec2.trust_token("another-token");
    std::fs::write(token_file(&rig), "refused-token")?;

    for zonewise in [irsa(&rig), pod_identity(&rig)] {
        let output = zonewise.output(&["run", "--once"]).await?;

        assert_eq!(output.code, Some(2), "{output:?}");
        assert!(output.stderr.contains("working AWS credentials"), "{output:?}");
        assert!(!output.stderr.contains("refused-token"), "{output:?}");
    }
    assert_eq!(rig.api.labels("a").await?.get(ZONE_ID), None);
    Ok(())
}
