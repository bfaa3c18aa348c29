//! The alert rules, and the metrics that they rest on.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;
use zonewise_e2e::{Node, Rig, Tool};

use crate::{read_text, run_in_root};

fn metric_names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("zonewise_"))
        .collect()
}

#[tokio::test]
async fn the_alert_rules_pass_promtool_and_their_unit_tests() -> Result<()> {
    run_in_root(Tool::Promtool, &["check", "rules", "config/alerts.yaml"])
        .await?
        .success()?;
    run_in_root(Tool::Promtool, &["test", "rules", "config/alerts.test.yaml"])
        .await?
        .success()?;
    Ok(())
}

#[test]
fn every_alert_has_a_unit_test_and_an_entry_in_the_operations_page() -> Result<()> {
    let file: Value = serde_saphyr::from_str(&read_text("config/alerts.yaml")?)?;
    let (tests, page) = (
        read_text("config/alerts.test.yaml")?,
        read_text("docs/operations.md")?,
    );
    for rule in file["groups"][0]["rules"].as_array().context("no rules")? {
        let name = rule["alert"].as_str().context("a rule is no alert")?;
        assert!(tests.contains(name), "{name} has no unit test");
        assert!(page.contains(name), "{name} is not explained");
    }
    Ok(())
}

#[tokio::test]
async fn the_controller_serves_every_metric_that_the_alerts_and_the_operations_page_name() -> Result<()> {
    let rig = Rig::start_with_switch(Some(false)).await?;
    let controller = rig
        .zonewise
        .start(&["--leader-elect", "--zone-id-in-standard-key=false"])
        .await?;
    rig.join(&[Node::ec2("n1", "us-east-1a")]).await?;
    controller
        .wait_for_metric("zonewise_nodes", &[("state", "ok")], 1.0)
        .await?;

    let exposition = controller.metrics().await?;
    let served = metric_names(&exposition);
    let (alerts, page) = (read_text("config/alerts.yaml")?, read_text("docs/operations.md")?);
    for named in [metric_names(&alerts), metric_names(&page)] {
        assert!(!named.is_empty());
        assert!(
            named.is_subset(&served),
            "not served: {:?}",
            named.difference(&served).collect::<Vec<_>>()
        );
    }
    Ok(())
}
