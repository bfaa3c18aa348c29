//! Seeded properties of Nomad's versions and constraints.

use std::cmp::Ordering;

use fastrand::Rng;
use serde_json::json;
use zonewise_model::nomad::version::{Dialect, Range, Version};
use zonewise_model::nomad::{Constraint, Node};

const CASES: usize = 5000;

fn meets(value: &str, operand: &str, right: &str) -> bool {
    let node: Node = serde_json::from_value(json!({"Meta": {"key": value}})).unwrap();
    Constraint::new("${meta.key}", operand, right).matcher()(&node)
}

fn release(rng: &mut Rng) -> ([u8; 3], String) {
    let numbers = [rng.u8(..3), rng.u8(8..12), rng.u8(..3)];
    let [major, minor, patch] = numbers;
    let patch = if patch == 0 && rng.bool() {
        String::new()
    } else {
        format!(".{patch}")
    };
    (
        numbers,
        format!("{}{major}.{minor}{patch}", if rng.bool() { "v" } else { "" }),
    )
}

fn junk(rng: &mut Rng) -> String {
    let pieces = [
        "1",
        "0",
        ".",
        "-",
        "+",
        "v",
        "~>",
        ">=",
        "=",
        ",",
        " ",
        "rc",
        "é",
        "99999999999999999999",
        "(",
        "${",
        "*",
    ];
    (0..rng.usize(..8))
        .map(|_| pieces[rng.usize(..pieces.len())])
        .collect()
}

#[test]
fn releases_are_ordered_by_their_numbers_however_they_are_written() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..CASES {
        let ((ours, version), (theirs, bound)) = (release(&mut rng), release(&mut rng));
        let order = ours.cmp(&theirs);
        let signs = [
            ("", order.is_eq()),
            ("!=", order.is_ne()),
            ("<", order.is_lt()),
            ("<= ", order.is_le()),
            (" >", order.is_gt()),
            (">=", order.is_ge()),
        ];
        for (operand, (sign, holds)) in ["version", "semver"]
            .into_iter()
            .flat_map(|operand| signs.map(|sign| (operand, sign)))
        {
            assert_eq!(
                meets(&format!("{version}+ent"), operand, &format!("{sign}{bound}")),
                holds,
                "{version} {sign} {bound}"
            );
        }
        let [major, minor, _] = theirs;
        let series = meets(
            &version,
            "version",
            &format!(">= {major}.{minor}, < {}", major + 1),
        );
        assert_eq!(
            meets(&version, "version", &format!("~> {major}.{minor}")),
            series,
            "{version} ~> {major}.{minor}"
        );
    }
}

#[test]
fn a_prerelease_is_below_its_release_for_semver_and_in_no_order_for_version() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..CASES {
        let ((ours, version), (theirs, bound)) = (release(&mut rng), release(&mut rng));
        let version = format!("{version}-rc.{}", rng.u8(..));
        assert_eq!(
            meets(&version, "semver", &format!("< {bound}")),
            ours <= theirs,
            "{version} < {bound}"
        );
        assert!(
            !meets(&version, "version", &format!("< {bound}"))
                && !meets(&version, "version", &format!(">= {bound}"))
        );
    }
}

#[test]
fn any_text_is_read_or_refused_and_comparing_is_antisymmetric() {
    let mut rng = Rng::with_seed(3);
    let mut compared = 0;
    for _ in 0..CASES {
        let (left, right) = (format!("1{}", junk(&mut rng)), format!("1{}", junk(&mut rng)));
        if let (Some(ours), Some(theirs)) = (Version::parse(&left), Version::parse(&right)) {
            assert_eq!(
                (ours.compare(&ours), ours.compare(&theirs)),
                (Ordering::Equal, theirs.compare(&ours).reverse())
            );
            assert!(
                Range::parse(&left, Dialect::Version).unwrap().contains(&ours),
                "{left}"
            );
            compared += 1;
        }
        let right = junk(&mut rng);
        for operand in ["version", "semver", "regexp", "set_contains", "<", "nonsense"] {
            assert!(!meets(&left, operand, &right) || operand != "nonsense");
        }
    }
    assert!(compared > 100, "only {compared} pairs were versions");
}

#[test]
fn values_compare_as_numbers_where_both_are_and_as_sets_at_commas() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..CASES {
        let (left, right) = (rng.i64(-200..200), rng.i64(-200..200));
        assert_eq!(meets(&left.to_string(), "<", &right.to_string()), left < right);
        assert_eq!(
            meets(&left.to_string(), ">=", &format!("{right}.0")),
            left >= right
        );
        assert_eq!(
            meets(&format!("r{left}"), "<", &format!("r{right}")),
            left.to_string() < right.to_string()
        );

        let (ours, theirs) = (rng.u8(1..16), rng.u8(1..16));
        let list = |bits: u8, comma| {
            Vec::from_iter(
                (0..4)
                    .filter(|bit| bits >> bit & 1 == 1)
                    .map(|bit| format!("x{bit}")),
            )
            .join(comma)
        };
        assert_eq!(
            meets(&list(ours, ", "), "set_contains", &list(theirs, ",")),
            ours & theirs == theirs
        );
        assert_eq!(
            meets(&list(ours, ","), "set_contains_any", &list(theirs, " ,")),
            ours & theirs != 0
        );
    }
}
