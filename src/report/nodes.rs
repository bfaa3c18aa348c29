use zonewise_model::{Str, ZoneTable, keys, text};
use zonewise_topology::labelling::{NodeRow, NodeState, NodesReport};

use super::Report;
use super::page::{Page, Span, Tone};

fn tone(state: NodeState) -> Tone {
    match state {
        NodeState::Ok => Tone::Good,
        NodeState::Skipped | NodeState::Waiting => Tone::Quiet,
        NodeState::Outdated => Tone::Warning,
        NodeState::Conflict | NodeState::Unresolved => Tone::Bad,
    }
}

impl Report for NodesReport {
    const COMMAND: &str = "nodes";

    fn draw(&self, page: &mut Page, zones: &ZoneTable) {
        let count = |state: NodeState| self.nodes.iter().filter(|node| node.state == state).count();
        let present: Vec<NodeState> = NodeState::all().filter(|state| count(*state) > 0).collect();
        let tally = text::list(
            present
                .iter()
                .map(|state| format!("{} {}", count(*state), state.as_str())),
            usize::MAX,
        );
        match present.first() {
            Some(worst) => {
                let tone = if worst.is_fault() {
                    tone(*worst)
                } else {
                    Tone::Good
                };
                page.conclusion(
                    tone,
                    format!("{}: {tally}", text::count(self.nodes.len(), "node")),
                );
            }
            None => page.conclusion(Tone::Quiet, "There are no nodes"),
        }
        let style = match self.style {
            Some(style) if self.style_is_recorded => format!("zone {}, recorded by a switch", style.plural()),
            Some(style) => format!("zone {}, with no switch recorded", style.plural()),
            None => "none, as the nodes have values of their own".to_owned(),
        };
        page.aside(format!("Style in force for {}: {style}", keys::ZONE));
        page.zones(zones);

        let mut nodes: Vec<&NodeRow> = self.nodes.iter().collect();
        nodes.sort_by_key(|node| node.state);
        let known = |value: &Option<Str>| Span::plain(value.as_deref().unwrap_or("-"));
        let row = |node: &NodeRow| {
            let (state, message) = (
                Span::new(tone(node.state), node.state.as_str()),
                node.message.as_deref().unwrap_or_default(),
            );
            vec![
                Span::plain(&node.name),
                known(&node.zone_name),
                known(&node.zone_id),
                state,
                Span::plain(message),
            ]
        };
        page.table(
            ["NODE", "ZONE", "ZONE ID", "STATE", "MESSAGE"],
            nodes.into_iter().map(row).collect(),
        );
    }
}
