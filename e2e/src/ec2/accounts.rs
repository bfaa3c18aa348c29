//! Two accounts whose zone names mean different places.

use serde_json::Value;

pub const REGION_NAME: &str = "us-east-1";
/// The account of the controller's own credentials.
pub const HOME: &str = "111111111111";
pub const OTHER: &str = "222222222222";

/// Each zone's name, then its ID in [`HOME`] and in [`OTHER`].
const TABLE: [(&str, &str, &str); 6] = [
    ("us-east-1a", "use1-az6", "use1-az1"),
    ("us-east-1b", "use1-az1", "use1-az2"),
    ("us-east-1c", "use1-az2", "use1-az6"),
    ("us-east-1d", "use1-az4", "use1-az4"),
    ("us-east-1-bos-1a", "use1-bos1-az1", "use1-bos1-az1"),
    (
        "us-east-1-wl1-bos-wlz-1",
        "use1-wl1-bos-wlz1",
        "use1-wl1-bos-wlz1",
    ),
];

pub(super) struct Zone {
    pub account: &'static str,
    pub name: &'static str,
    pub id: &'static str,
}

impl Zone {
    pub(super) fn kind(&self) -> &'static str {
        match self.id.split('-').count() {
            2 => "availability-zone",
            3 => "local-zone",
            _ => "wavelength-zone",
        }
    }

    /// Whether the zone is listed even without `AllAvailabilityZones`.
    pub(super) fn is_ordinary(&self) -> bool {
        self.kind() == "availability-zone"
    }
}

pub(super) fn zones() -> Vec<Zone> {
    let in_both = |(name, home, other)| {
        [
            Zone {
                account: HOME,
                name,
                id: home,
            },
            Zone {
                account: OTHER,
                name,
                id: other,
            },
        ]
    };
    TABLE.into_iter().flat_map(in_both).collect()
}

/// The ID of one of the zones that the stand-in starts with.
pub fn zone_id(account: &str, name: &str) -> &'static str {
    let zone = zones()
        .into_iter()
        .find(|zone| zone.account == account && zone.name == name);
    zone.unwrap_or_else(|| panic!("account {account} has no zone {name}"))
        .id
}

/// An account's table, as `--zone-map` takes it.
pub fn zone_map(account: &str) -> Value {
    zones()
        .into_iter()
        .filter(|zone| zone.account == account)
        .map(|zone| (zone.name, zone.id))
        .collect()
}

pub fn role_arn(account: &str) -> String {
    format!("arn:aws:iam::{account}:role/zonewise")
}

/// The access key that assuming the account's role gives.
pub(super) fn session_key(account: &str) -> String {
    format!("session-{account}")
}
