use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

use crate::{Condition, Labels, OwnerReference, PodSpec, Str};

/// The one copy of each value that many objects have in common.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    texts: HashSet<Str>,
    refusals: HashSet<Arc<Condition>>,
    labels: HashSet<Labels>,
    owners: HashSet<Arc<[OwnerReference]>>,
    specs: HashSet<Arc<PodSpec>>,
}

fn share<T: Clone + Eq + Hash>(pool: &mut HashSet<T>, value: &mut T) {
    match pool.get(value) {
        Some(known) => *value = known.clone(),
        None => drop(pool.insert(value.clone())),
    }
}

impl Shared {
    pub fn text(&mut self, text: &Str) -> Str {
        let mut text = text.clone();
        if text.is_heap_allocated() {
            share(&mut self.texts, &mut text);
        }
        text
    }

    pub fn refusal(&mut self, refusal: &mut Arc<Condition>) {
        share(&mut self.refusals, refusal);
    }

    pub fn owners(&mut self, owners: &mut Arc<[OwnerReference]>) {
        share(&mut self.owners, owners);
    }

    pub fn spec(&mut self, spec: &mut Arc<PodSpec>) {
        share(&mut self.specs, spec);
    }

    pub fn labels(&mut self, labels: &mut Labels) {
        if !self.labels.contains(labels) {
            *labels = labels
                .iter()
                .map(|(key, value)| (self.text(key), self.text(value)))
                .collect();
        }
        share(&mut self.labels, labels);
    }
}
