//! Groups nodes by the reason that rejects them, without losing any node's reason.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Serialize, Serializer};

use crate::matcher::{self, Mismatch, Selector, Target};
use crate::{Str, text};

/// Past this many different found values, one rejection lists them all in place of one each.
const MOST_GROUPS: usize = 25;

/// Some of a cluster's nodes, at one bit each. It serializes as their names, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSet {
    names: Arc<[Str]>,
    bits: FixedBitSet,
}

impl NodeSet {
    /// The nodes at `members` among `names`.
    pub fn new(names: &Arc<[Str]>, members: impl IntoIterator<Item = impl Into<usize>>) -> Self {
        let mut bits = FixedBitSet::with_capacity(names.len());
        bits.extend(members.into_iter().map(Into::into));
        Self {
            names: names.clone(),
            bits,
        }
    }

    /// The nodes among `names` that none of `rejected` has.
    pub fn spared_by<'a>(names: &Arc<[Str]>, rejected: impl IntoIterator<Item = &'a Rejection>) -> Self {
        let mut spared = Self::new(names, 0..names.len());
        for rejection in rejected {
            spared.bits.difference_with(&rejection.nodes.bits);
        }
        spared
    }

    pub fn contains(&self, index: usize) -> bool {
        self.bits.contains(index)
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.bits.ones()
    }

    /// The nodes' names.
    pub fn iter(&self) -> impl Iterator<Item = &Str> {
        self.indices().map(|index| &self.names[index])
    }

    pub fn len(&self) -> usize {
        self.bits.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.bits.is_clear()
    }

    /// How many nodes the cluster has.
    pub fn out_of(&self) -> usize {
        self.names.len()
    }
}

impl Hash for NodeSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits.hash(state);
    }
}

impl Serialize for NodeSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// Nodes that one reason rejects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Rejection {
    /// A stable name for the kind of reason.
    pub rule: &'static str,
    pub nodes: NodeSet,
    /// The object, the key, what was wanted and what was found.
    pub message: String,
    /// What each of `nodes` has, where the values are too many for the message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<Str>,
}

/// A reason in words: `{need}; these nodes have {found}`.
pub struct Reason {
    pub rule: &'static str,
    pub need: String,
    /// Empty where the nodes play no part.
    pub found: Str,
}

impl Reason {
    pub fn new(rule: &'static str, need: impl Into<String>, found: impl Into<Str>) -> Self {
        Self {
            rule,
            need: need.into(),
            found: found.into(),
        }
    }
}

/// Groups `misses`, by node index. Each different miss is put into words once.
pub fn group<M: Eq + Hash>(
    names: &Arc<[Str]>,
    misses: impl IntoIterator<Item = (impl Into<usize>, M)>,
    describe: impl Fn(&M) -> Reason,
) -> Vec<Rejection> {
    let mut by_miss: HashMap<M, Vec<usize>> = HashMap::default();
    misses
        .into_iter()
        .for_each(|(node, miss)| by_miss.entry(miss).or_default().push(node.into()));

    let mut by_need: BTreeMap<(&str, String), BTreeMap<Str, Vec<usize>>> = BTreeMap::new();
    for (miss, nodes) in by_miss {
        let Reason { rule, need, found } = describe(&miss);
        by_need
            .entry((rule, need))
            .or_default()
            .entry(found)
            .or_default()
            .extend(nodes);
    }

    let mut rejections = Vec::new();
    for ((rule, need), by_found) in by_need {
        if by_found.len() > MOST_GROUPS {
            let mut each: Vec<(usize, &Str)> = by_found
                .iter()
                .flat_map(|(found, nodes)| nodes.iter().map(move |node| (*node, found)))
                .collect();
            each.sort_unstable();
            let examples = text::list(
                each.iter()
                    .map(|(node, found)| format!("{} has {found}", names[*node])),
                3,
            );
            rejections.push(Rejection {
                rule,
                nodes: NodeSet::new(names, each.iter().map(|(node, _)| *node)),
                message: format!("{need}; these nodes differ: {examples}"),
                found: each.into_iter().map(|(_, found)| found.clone()).collect(),
            });
            continue;
        }
        rejections.extend(by_found.into_iter().map(|(found, nodes)| Rejection {
            rule,
            nodes: NodeSet::new(names, nodes),
            message: if found.is_empty() {
                need.clone()
            } else {
                format!("{need}; these nodes have {found}")
            },
            found: Vec::new(),
        }));
    }
    rejections
}

/// In a large cluster, stands for a value that only repeats the node's name, so that nodes can be grouped.
pub fn unless_own_name<'a>(value: &'a str, node: Target<'_>, cluster_size: usize) -> &'a str {
    if cluster_size > MOST_GROUPS && value == node.name() {
        "<the node's name>"
    } else {
        value
    }
}

/// Why a node does not match a selector: what each alternative failed on.
#[derive(PartialEq, Eq, Hash)]
pub struct LabelMiss<'a>(Vec<Vec<Mismatch<'a>>>);

impl<'a> LabelMiss<'a> {
    pub fn of(selector: &'a Selector, node: Target<'a>, cluster_size: usize) -> Option<Self> {
        let mut terms = selector.mismatches(node)?;
        for mismatch in terms.iter_mut().flatten() {
            mismatch.found = mismatch
                .found
                .map(|found| unless_own_name(found, node, cluster_size));
        }
        Some(Self(terms))
    }

    /// Whether no alternative could match for want of a key, whatever the values.
    pub fn lacks_key(&self) -> bool {
        !self.0.is_empty()
            && self
                .0
                .iter()
                .all(|term| term.iter().any(|mismatch| mismatch.found.is_none()))
    }

    /// What was not met.
    pub fn wanted(&self) -> String {
        matcher::describe(
            self.0
                .iter()
                .map(|term| term.iter().map(|mismatch| mismatch.wanted)),
        )
    }

    /// `subject` is what makes the demand, such as `volume pv-7`.
    pub fn reason(&self, rule: &'static str, subject: &str) -> Reason {
        let by_key: BTreeMap<&str, _> = self
            .0
            .iter()
            .flatten()
            .map(|miss| (miss.wanted.key.as_str(), miss.found))
            .collect();
        let found = |(key, found): (&&str, &Option<&str>)| match found {
            None => format!("no label {key}"),
            Some(value) if by_key.len() == 1 && !value.is_empty() => (*value).to_owned(),
            Some(value) => format!("{key}={value}"),
        };
        if by_key.is_empty() {
            let need = format!("{subject} has only empty terms, which match no node");
            return Reason::new(rule, need, "");
        }
        let need = format!("{subject} needs {}", self.wanted());
        Reason::new(rule, need, by_key.iter().map(found).join(" and "))
    }
}
