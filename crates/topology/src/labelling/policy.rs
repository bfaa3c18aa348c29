use zonewise_model::{Node, Style, ZoneTable, keys};

use super::Provider;

/// What may be done to the standard zone key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Fill it in this style where it is missing, and overwrite nothing.
    Fill(Style),
    /// Nodes carry values of their own, such as racks: add none.
    LeaveAlone,
    /// A guarded switch chose this style: also correct nodes that hold the other one.
    Enforce(Style),
}

impl Policy {
    /// The style that new values are written in.
    pub fn style(self) -> Option<Style> {
        match self {
            Self::Fill(style) | Self::Enforce(style) => Some(style),
            Self::LeaveAlone => None,
        }
    }
}

/// How many nodes hold each style in the standard key. Other clouds' nodes have no say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    names: usize,
    ids: usize,
    custom: usize,
}

impl Census {
    /// Counts `nodes`.
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a Node>, table: &ZoneTable) -> Self {
        let mut census = Self::default();
        nodes.into_iter().for_each(|node| census.add(node, table));
        census
    }

    /// Counts one more node.
    pub fn add(&mut self, node: &Node, table: &ZoneTable) {
        if let Some(count) = self.count_for(node, table) {
            *count += 1;
        }
    }

    /// Takes back a node that was counted with the same table.
    pub fn remove(&mut self, node: &Node, table: &ZoneTable) {
        if let Some(count) = self.count_for(node, table) {
            *count = count.saturating_sub(1);
        }
    }

    fn count_for(&mut self, node: &Node, table: &ZoneTable) -> Option<&mut usize> {
        let value = keys::SWITCHED.iter().find_map(|key| node.label(key))?;
        (Provider::of(node) != Provider::Foreign).then(|| match table.style_of(value) {
            Some(Style::Name) => &mut self.names,
            Some(Style::Id) => &mut self.ids,
            None => &mut self.custom,
        })
    }

    /// How many nodes hold `style`.
    pub fn holding(&self, style: Style) -> usize {
        match style {
            Style::Name => self.names,
            Style::Id => self.ids,
        }
    }

    /// Whether no node has a value yet.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The policy in force: the style that a switch recorded, else the one that the nodes show.
    pub fn policy(&self, recorded: Option<Style>) -> Policy {
        match recorded {
            Some(style) => Policy::Enforce(style),
            // A majority, so that one odd node does not keep the key from all others.
            None if self.custom > 0 && self.custom >= self.names + self.ids => Policy::LeaveAlone,
            None if self.ids > 0 && self.names == 0 => Policy::Fill(Style::Id),
            None => Policy::Fill(Style::Name),
        }
    }
}
