//! Finds selectors on the standard zone key in an object of unknown schema.
//!
//! Only `nodeSelectorTerms` has a known meaning. Elsewhere a list could mean "all" or "any", so each
//! requirement stands alone, and nothing beside it is kept.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::keys::{SWITCHED, ZONE};
use crate::matcher::{Operator, Requirement};
use crate::{FoundSelector, NodeSelector, NodeSelectorTerm, Str, Style};

/// The selectors in `value`, which is the object's top-level field `field`.
pub(crate) fn selectors(field: &str, value: &Value) -> Vec<FoundSelector> {
    let mut search = SelectorSearch {
        path: field.to_owned(),
        found: Vec::new(),
    };
    search.visit(field, value);
    search.found
}

struct SelectorSearch {
    path: String,
    found: Vec<FoundSelector>,
}

impl SelectorSearch {
    fn visit(&mut self, field: &str, value: &Value) {
        match value {
            Value::Object(fields) => self.visit_fields(field, fields),
            Value::Array(items) => {
                if field == "nodeSelectorTerms" && self.take_node_terms(value) {
                    return;
                }
                for (index, item) in items.iter().enumerate() {
                    self.descend(&format!("[{index}]"), field, item);
                }
            }
            Value::String(text) => self.keep(written_out(field, text)),
            _ => {}
        }
    }

    fn visit_fields(&mut self, parent: &str, fields: &Map<String, Value>) {
        self.keep(expression(fields));
        self.keep(match parent {
            "localityLbSetting" => localities(fields),
            "rack" => rack(fields),
            _ => None,
        });
        for (field, value) in fields {
            // A template's metadata gives labels, and selects nothing.
            if parent == "metadata" && (field == "labels" || field == "annotations") {
                continue;
            }
            if SWITCHED.contains(&field.as_str()) {
                self.keep(texts(value).map(|values| Requirement::one_of(field.as_str(), values)));
            }
            self.descend(&format!(".{field}"), field, value);
        }
    }

    fn descend(&mut self, step: &str, field: &str, value: &Value) {
        let length = self.path.len();
        self.path.push_str(step);
        self.visit(field, value);
        self.path.truncate(length);
    }

    fn keep(&mut self, requirement: Option<Requirement>) {
        if let Some(requirement) = requirement {
            self.found.push(FoundSelector {
                path: self.path.as_str().into(),
                terms: vec![vec![requirement]],
            });
        }
    }

    /// False unless `value` is a valid list of terms on the standard key.
    fn take_node_terms(&mut self, value: &Value) -> bool {
        let Ok(node_selector_terms) = Vec::<NodeSelectorTerm>::deserialize(value) else {
            return false;
        };
        let selector = NodeSelector { node_selector_terms }.selector();
        let is_valid = selector
            .requirements()
            .all(|wanted| !matches!(wanted.operator, Operator::Unknown(_)));
        if !is_valid || !selector.mentions(&SWITCHED) {
            return false;
        }
        self.found.push(FoundSelector {
            path: self.path.as_str().into(),
            terms: selector.terms,
        });
        true
    }
}

/// One string, or a list of them.
fn texts(value: &Value) -> Option<Vec<Str>> {
    match value {
        Value::String(text) => Some(vec![text.into()]),
        Value::Array(items) => Some(items.iter().filter_map(Value::as_str).map(Str::from).collect()),
        _ => None,
    }
}

/// `{key, operator, values}`. Any operator but `NotIn` is read as `In`, which shifts in the same zones.
fn expression(fields: &Map<String, Value>) -> Option<Requirement> {
    let key = fields.get("key")?.as_str().filter(|key| SWITCHED.contains(key))?;
    let values = texts(fields.get("values")?).filter(|values| !values.is_empty())?;
    let excludes = fields
        .get("operator")
        .and_then(Value::as_str)
        .is_some_and(|word| word.eq_ignore_ascii_case("NotIn"));
    let operator = if excludes { Operator::NotIn } else { Operator::In };
    Some(Requirement {
        key: key.into(),
        operator,
        values,
    })
}

/// Istio's `region/zone/subzone`, whose zone it takes from the standard key.
fn localities(setting: &Map<String, Value>) -> Option<Requirement> {
    let rules = setting.get("distribute")?.as_array()?;
    let localities = rules.iter().flat_map(|rule| {
        let targets = rule["to"].as_object().into_iter().flat_map(Map::keys);
        targets.map(String::as_str).chain(rule["from"].as_str())
    });
    let zones = BTreeSet::from_iter(
        localities
            .filter_map(|locality| locality.split('/').nth(1))
            .filter(|zone| Style::by_shape(zone).is_some()),
    );
    (!zones.is_empty()).then(|| Requirement::one_of(ZONE, zones))
}

/// Strimzi gives a broker its node's value of that key, whichever it is.
fn rack(fields: &Map<String, Value>) -> Option<Requirement> {
    let key = fields
        .get("topologyKey")?
        .as_str()
        .filter(|key| SWITCHED.contains(key))?;
    Some(Requirement::exists(key))
}

/// A selector in a string, such as `labelSelector: "KEY in (a, b)"`. Only the zones in it are kept.
fn written_out(field: &str, text: &str) -> Option<Requirement> {
    let key = SWITCHED.into_iter().find(|key| text.contains(key))?;
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let zones: Vec<&str> = words.filter(|word| Style::by_shape(word).is_some()).collect();
    let field = field.to_ascii_lowercase();
    let is_selector = field.ends_with("selector") || field.ends_with("selectors");
    (is_selector && !zones.is_empty()).then(|| Requirement::one_of(key, zones))
}
