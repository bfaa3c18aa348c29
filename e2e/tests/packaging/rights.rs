//! What RBAC grants the chart's account.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::{Api, ControlPlane, eventually, render_chart};
use zonewise_model::Kind;
use zonewise_topology::switch::{self, Stake};

use crate::{of_kind, read_text};

/// Asks the API server about `VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAMESPACE [NAME]]`.
async fn may(account: &Api, action: &str) -> Result<bool> {
    let mut words = action.split(' ');
    let [verb, resource, namespace, name] = std::array::from_fn(|_| words.next().unwrap_or_default());
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let review = json!({"spec": {"resourceAttributes": {
        "verb": verb, "group": group, "resource": resource, "subresource": subresource,
        "namespace": namespace, "name": name,
    }}});
    let answer = account
        .post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)
        .await?;
    Ok(answer["status"]["allowed"] == true)
}

/// Those of `kinds` that no rule of `role` allows to list.
fn unlisted(role: &Value, kinds: impl Iterator<Item = Kind>) -> Vec<Kind> {
    let allows = |rule: &Value, kind: Kind| {
        let has = |field, wanted: &str| {
            rule[field]
                .as_array()
                .is_some_and(|all| all.contains(&json!(wanted)))
        };
        has("apiGroups", kind.group()) && has("resources", kind.plural()) && has("verbs", "list")
    };
    let rules = || role["rules"].as_array().into_iter().flatten();
    kinds
        .filter(|kind| !rules().any(|rule| allows(rule, *kind)))
        .collect()
}

#[tokio::test]
async fn the_guard_may_list_every_kind_that_can_hold_the_switch() -> Result<()> {
    let objects = render_chart(&["--set=zoneIdInStandardKey=true"]).await?;
    let role = of_kind(&objects, "ClusterRole")?;
    assert_eq!(unlisted(role, switch::kinds(Stake::Blocks)), []);
    Ok(())
}

#[test]
fn the_reports_role_may_list_every_kind() -> Result<()> {
    let role: Value = serde_saphyr::from_str(&read_text("manifests/reports-role.yaml")?)?;
    assert_eq!(unlisted(&role, Kind::ALL.iter().copied()), []);
    Ok(())
}

#[tokio::test]
async fn workloads_and_volumes_are_readable_only_while_the_flag_is_set() -> Result<()> {
    let for_the_switch = [
        "list pods",
        "list persistentvolumes",
        "list namespaces",
        "list runtimeclasses.node.k8s.io",
        "list csinodes.storage.k8s.io",
        "list daemonsets.apps",
        "list cronjobs.batch",
        "list nodepools.karpenter.sh",
        "patch services",
    ];
    let plane = ControlPlane::start().await?;
    for switch in [None, Some(false), None, Some(true)] {
        let account = Api::connect(&plane.install_chart(switch).await?).await?;
        for action in for_the_switch {
            let what = format!("the right to {action} to follow the flag {switch:?}");
            eventually(&what, async || {
                Ok(may(&account, action).await? == switch.is_some())
            })
            .await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn even_with_the_flag_the_account_has_no_right_beyond_its_job() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let account = Api::connect(&plane.install_chart(Some(true)).await?).await?;
    for action in [
        "create configmaps zonewise zonewise",
        "create leases.coordination.k8s.io zonewise zonewise",
        "create events.events.k8s.io default",
    ] {
        eventually(action, async || may(&account, action).await).await?;
    }
    for action in [
        "create nodes",
        "update nodes",
        "delete nodes",
        "patch nodes/status",
        "get nodes/proxy",
        "patch services/status",
        "patch pods",
        "get pods/log",
        "get secrets zonewise",
        "list configmaps zonewise",
        "create configmaps zonewise",
        "patch configmaps zonewise zonewise-zone-map",
        "patch configmaps kube-system zonewise",
        "create leases.coordination.k8s.io zonewise",
        "patch leases.coordination.k8s.io zonewise other",
        "create events.events.k8s.io kube-system",
        "patch validatingadmissionpolicies.admissionregistration.k8s.io",
    ] {
        assert!(!may(&account, action).await?, "the account may {action}");
    }
    Ok(())
}

#[tokio::test]
async fn the_rights_and_the_policy_follow_the_release_to_any_namespace() -> Result<()> {
    // `default` already holds the Role for Events, and YAML would read `123` as a number.
    for (namespace, roles) in [("default", 1), ("123", 2)] {
        let objects = render_chart(&["--namespace", namespace]).await?;
        assert_eq!(
            objects.iter().filter(|object| object["kind"] == "Role").count(),
            roles
        );
        assert_eq!(
            of_kind(&objects, "ClusterRoleBinding")?["subjects"][0]["namespace"],
            namespace
        );
        assert_eq!(
            of_kind(&objects, "ValidatingAdmissionPolicy")?["spec"]["matchConditions"][0]["expression"],
            format!("request.userInfo.username == \"system:serviceaccount:{namespace}:zonewise\"")
        );
    }
    Ok(())
}

#[tokio::test]
async fn custom_resource_groups_can_never_grant_secrets() -> Result<()> {
    let render = async |groups: &str, flags: &[&str]| {
        let value = format!("--set-json=customResourceGroups={groups}");
        render_chart(&[&["--set=zoneIdInStandardKey=true", &value], flags].concat()).await
    };
    let objects = render(r#"["keda.sh"]"#, &[]).await?;
    let rules = of_kind(&objects, "ClusterRole")?["rules"]
        .as_array()
        .into_iter()
        .flatten();
    let wide: Vec<_> = rules.filter(|rule| rule["resources"] == json!(["*"])).collect();
    assert_eq!(
        wide,
        [&json!({"apiGroups": ["keda.sh"], "resources": ["*"], "verbs": ["list"]})]
    );

    for groups in [
        r#"[""]"#,
        r#"["*"]"#,
        r#"["*.sh"]"#,
        "[null]",
        r#"["keda.sh\", \""]"#,
        r#"["keda.sh\n"]"#,
    ] {
        for flags in [&[][..], &["--skip-schema-validation"]] {
            assert!(render(groups, flags).await.is_err(), "{groups} {flags:?}");
        }
    }
    Ok(())
}
