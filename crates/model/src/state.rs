//! The format of the controller's ConfigMap.

use std::collections::BTreeMap;

use crate::{Style, Zone, ZoneTable};

/// The name of the ConfigMap, and of the Lease.
pub const NAME: &str = "zonewise";
/// Where reports look for the ConfigMap unless they are told, in order. Tenants can write to neither.
pub const USUAL_NAMESPACES: [&str; 2] = [NAME, "kube-system"];
pub(crate) const KEYS: [&str; 3] = ["version", "zones", "style"];
const VERSION: u32 = 1;

/// What the controller keeps between runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControllerState {
    /// The pairs of every account that the controller can see.
    pub zones: ZoneTable,
    /// The style that a switch chose. Nodes in the other style are corrected to it.
    pub style: Option<Style>,
}

/// Why a ConfigMap's data is not a [`ControllerState`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    /// A later release wrote it, so it must be neither used nor overwritten.
    #[error("it has format version {0}, and this release reads version {VERSION}: upgrade zonewise")]
    Newer(u32),
    /// A key is missing or unreadable.
    #[error("its key `{key}` is missing or unreadable")]
    Damaged {
        /// The key at fault.
        key: &'static str,
        /// The style, where that key is still sound.
        style: Option<Style>,
    },
}

impl ControllerState {
    /// Reads a ConfigMap's `data`.
    pub fn decode(data: &BTreeMap<String, String>) -> Result<Self, StateError> {
        let damaged = |key, style| StateError::Damaged { key, style };
        match data.get("version").and_then(|version| version.parse().ok()) {
            Some(VERSION) => {}
            Some(version) if version > VERSION => return Err(StateError::Newer(version)),
            _ => return Err(damaged("version", None)),
        }
        let parse_style = |text: &String| {
            [Style::Name, Style::Id]
                .into_iter()
                .find(|style| style.as_str() == text)
        };
        let style = data
            .get("style")
            .map(|text| parse_style(text).ok_or(damaged("style", None)))
            .transpose()?;
        let zones = data
            .get("zones")
            .and_then(|zones| serde_json::from_str::<ZoneTable>(zones).ok());
        let zones = zones
            .filter(|zones| zones.iter().all(Zone::is_well_formed))
            .ok_or(damaged("zones", style))?;
        Ok(Self { zones, style })
    }

    /// Writes a ConfigMap's `data`.
    pub fn encode(&self) -> BTreeMap<String, String> {
        let always = [
            ("version", VERSION.to_string()),
            ("zones", serde_json::json!(self.zones).to_string()),
        ];
        let style = self.style.map(|style| ("style", style.as_str().to_owned()));
        always
            .into_iter()
            .chain(style)
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
}
