//! What a user does first with a new binary. `cargo-install.sh` runs these on each way of installing.

use anyhow::Result;
use zonewise_e2e::{Command, Node, Rig, Zonewise, run, run_with_input};

#[tokio::test]
async fn it_labels_nodes_and_reports_on_them_as_a_kubectl_plugin() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = [Node::ec2("n1", "us-east-1a")];
    rig.join(&nodes).await?;
    rig.zonewise.output(&["run", "--once"]).await?.success()?;
    rig.wait_until_labelled(&nodes).await?;

    std::os::unix::fs::symlink(Zonewise::binary()?, rig.plane.dir().join("kubectl-zonewise"))?;
    let mut kubectl = rig.plane.kubectl_command().await?;
    let report = run(kubectl
        .args(["zonewise", "nodes", "-o", "json"])
        .env("PATH", rig.plane.dir()))
    .await?;
    assert_eq!(report.code, Some(0), "{report:?}");
    assert_eq!(report.json()?["nodes"][0]["zoneId"], nodes[0].zone_id());
    Ok(())
}

#[tokio::test]
async fn its_completions_load_in_bash_and_complete_commands_and_flags() -> Result<()> {
    let completions = Zonewise::offline()
        .output(&["completions", "bash"])
        .await?
        .success()?;
    // Calls the registered function as readline does on a Tab.
    let press_tab = r#"
        [[ $(complete -p zonewise) =~ -F\ ([^ ]+) ]] && function=${BASH_REMATCH[1]}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        "$function" zonewise "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo "${COMPREPLY[@]}"
    "#;
    let script = completions + press_tab;
    for (typed, completed) in [
        ("zonewise exp", "explain"),
        ("zonewise run --leader", "--leader-elect"),
    ] {
        let output = run_with_input(Command::new("bash").arg("-s").args(typed.split(' ')), &script).await?;
        assert_eq!(output.success()?.trim(), completed);
    }
    Ok(())
}
