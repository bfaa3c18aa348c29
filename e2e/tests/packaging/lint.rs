//! The GitHub workflow, and the scripts.

use anyhow::Result;
use zonewise_e2e::Tool;

use crate::run_in_root;

#[tokio::test]
async fn the_workflow_and_its_shell_steps_pass_actionlint() -> Result<()> {
    let shellcheck = format!("-shellcheck={}", Tool::Shellcheck.path().await?.display());
    let findings = run_in_root(Tool::Actionlint, &[&shellcheck, ".github/workflows/ci.yaml"]).await?;
    assert_eq!(
        (findings.code, findings.stdout.as_str()),
        (Some(0), ""),
        "{}",
        findings.stderr
    );
    Ok(())
}

#[tokio::test]
async fn the_scripts_pass_shellcheck() -> Result<()> {
    run_in_root(
        Tool::Shellcheck,
        &["e2e/tests/packaging/cargo-install.sh", ".ci/run"],
    )
    .await?
    .success()
    .map(drop)
}
