//! Which zone ID a node's pods get.

use std::borrow::Cow;

use serde_json::json;
use zonewise_model::keys::{ZONE, ZONE_ID};
use zonewise_model::{Node, Zone, ZoneTable};
use zonewise_topology::labelling::{Evidence, locate};
use zonewise_topology::pod_zones::{Accounts, ZoneIdTable};

const HOME: [(&str, &str); 2] = [("us-east-1a", "use1-az6"), ("us-east-1d", "use1-az4")];
const OTHER: [(&str, &str); 2] = [("us-east-1a", "use1-az1"), ("us-east-1d", "use1-az4")];

/// Empty labels are left out.
fn node(name: &str, zone: &str, id: &str) -> Node {
    let labels = [(ZONE, zone), (ZONE_ID, id)]
        .into_iter()
        .filter(|(_, value)| !value.is_empty());
    serde_json::from_value(json!({
        "metadata": {"name": name, "uid": name, "labels": labels.collect::<serde_json::Value>()},
        "spec": {"providerID": "aws:///us-east-1a/i-0123456789abcdef0"},
    }))
    .unwrap()
}

fn found(id: &str) -> Evidence {
    Evidence::Found(Zone::new("us-east-1a", id))
}

/// `accounts` has an empty list for each one that has not answered. All but the first have a role.
fn next(old: &ZoneIdTable, accounts: &[&[(&str, &str)]], nodes: &[(&Node, Evidence)]) -> ZoneIdTable {
    let pairs = accounts.iter().copied().flatten();
    let zones: ZoneTable = pairs.map(|(name, id)| Zone::new(*name, *id)).collect();
    let located = nodes
        .iter()
        .map(|(node, evidence)| (Cow::Borrowed(*node), locate(node, &zones, evidence)));
    let accounts = Accounts {
        roles: (1..accounts.len())
            .map(|index| format!("role-{index}").into())
            .collect(),
        zones: &zones,
        have_answered: accounts.iter().all(|zones| !zones.is_empty()),
    };
    old.next(accounts, located)
}

fn first(accounts: &[&[(&str, &str)]], nodes: &[(&Node, Evidence)]) -> ZoneIdTable {
    next(&ZoneIdTable::default(), accounts, nodes)
}

fn id_on<'a>(table: &'a ZoneIdTable, node: &Node) -> Option<&'a str> {
    table.id_on(node).map(|id| id.as_str())
}

#[test]
fn each_kind_of_node_gets_its_own_id_or_none_and_only_dissent_withdraws_a_name() {
    for (zone, label, evidence, expected, name_serves) in [
        ("us-east-1a", "", Evidence::Pending, Some("use1-az6"), true),
        (
            "us-east-1a",
            "use1-az6",
            Evidence::Unavailable,
            Some("use1-az6"),
            true,
        ),
        ("us-east-1a", "use1-az1", Evidence::Pending, None, true),
        ("us-east-1a", "use1-az1", Evidence::Unavailable, None, true),
        (
            "us-east-1a",
            "use1-az1",
            found("use1-az6"),
            Some("use1-az6"),
            true,
        ),
        ("us-east-1a", "", found("use1-az4"), Some("use1-az4"), false),
        ("us-east-1a", "", Evidence::NotFound, None, false),
        (
            "us-east-1a",
            "use1-az1",
            Evidence::NotFound,
            Some("use1-az1"),
            false,
        ),
        (
            "us-east-1a",
            "use1-az6",
            Evidence::NotFound,
            Some("use1-az6"),
            false,
        ),
        ("us-east-1a", "junk", Evidence::NotFound, None, false),
        ("us-east-1a", "", Evidence::Table, Some("use1-az6"), true),
        ("us-east-1a", "use1-az1", Evidence::Table, None, false),
        ("us-east-1a", "", Evidence::DoubtedTable, None, true),
        ("use1-az6", "", Evidence::Pending, Some("use1-az6"), true),
        ("rack-7", "", found("use1-az6"), Some("use1-az6"), true),
        ("", "", found("use1-az6"), Some("use1-az6"), true),
        ("", "use1-az6", Evidence::Pending, None, true),
    ] {
        let case = format!("{zone} {label} {evidence:?}");
        let (subject, peer) = (node("subject", zone, label), node("peer", "us-east-1a", ""));
        let table = first(&[&HOME], &[(&subject, evidence), (&peer, found("use1-az6"))]);
        assert_eq!(id_on(&table, &subject), expected, "{case}");
        assert_eq!(id_on(&table, &peer), Some("use1-az6"), "{case}");
        assert_eq!(table.zones.contains_key("us-east-1a"), name_serves, "{case}");
        assert_eq!(table.nodes.contains_key("peer"), !name_serves, "{case}");
    }
}

#[test]
fn a_name_that_accounts_disagree_on_goes_by_node() {
    let [ours, theirs, new] = ["ours", "theirs", "new"].map(|name| node(name, "us-east-1a", "use1-az6"));
    let nodes = [
        (&ours, found("use1-az6")),
        (&theirs, found("use1-az1")),
        (&new, Evidence::Pending),
    ];
    let table = first(&[&HOME, &OTHER], &nodes);
    assert_eq!(
        [&ours, &theirs, &new].map(|node| id_on(&table, node)),
        [Some("use1-az6"), Some("use1-az1"), None]
    );
    assert_eq!(id_on(&table, &node("ours", "us-east-1d", "")), Some("use1-az4"));
    assert_eq!(id_on(&table, &node("ours", "", "")), None);
}

#[test]
fn a_restart_changes_nothing_until_ec2_answers() {
    let [ours, stranger] = ["ours", "stranger"].map(|name| node(name, "us-east-1a", "use1-az6"));
    let before = first(
        &[&HOME],
        &[(&ours, found("use1-az6")), (&stranger, Evidence::NotFound)],
    );
    let waiting = [(&ours, Evidence::Unavailable), (&stranger, Evidence::Pending)];
    assert_eq!(next(&before, &[&[]], &waiting), before);
    assert_eq!(next(&before, &[&HOME], &waiting), before);
}

#[test]
fn an_earlier_answer_is_not_passed_on_to_another_node_of_that_name() {
    let mut node = node("n", "us-east-1a", "");
    let before = first(&[&HOME, &OTHER], &[(&node, found("use1-az6"))]);
    node.metadata.uid = "another".into();
    let after = next(&before, &[&HOME, &OTHER], &[(&node, Evidence::Pending)]);
    assert_eq!(id_on(&after, &node), None);
}

#[test]
fn no_name_serves_before_a_new_account_has_agreed() {
    let table = next(&first(&[&HOME], &[]), &[&HOME, &[]], &[]);
    assert_eq!(table.zones.keys().collect::<Vec<_>>(), ["use1-az4", "use1-az6"]);
}

#[test]
fn the_table_never_outgrows_the_api_server_and_keeps_what_prevents_a_wrong_id() {
    let nodes: Vec<Node> = (0..5000)
        .map(|index| node(&format!("{index:0>200}"), "us-east-1a", ""))
        .collect();
    let mut located: Vec<_> = nodes.iter().map(|node| (node, found("use1-az6"))).collect();
    let last = node("last", "us-east-1d", "use1-az1");
    located.push((&last, Evidence::Pending));
    let mut table = first(&[&HOME, &OTHER], &located);
    assert_eq!(table.truncate() + table.nodes.len(), 5001);
    assert!((1_200_000..1_400_000).contains(&json!(table).to_string().len()));
    assert_eq!(id_on(&table, &last), None);
}

/// What a release stored must open in every later one, so this text is never edited.
#[test]
fn a_zone_id_table_of_version_1_opens_whole() {
    let spec = json!({
        "roles": ["arn:aws:iam::222222222222:role/zonewise"],
        "zones": {"us-east-1d": "use1-az4"},
        "nodes": {"n": {"uid": "u", "zone": "us-east-1a", "id": "use1-az1", "withdrawsZone": true}},
    });
    let table: ZoneIdTable = serde_json::from_value(spec.clone()).unwrap();
    assert_eq!(json!(table), spec);
}
