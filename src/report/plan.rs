use zonewise_model::{ZoneTable, keys, text};
use zonewise_topology::switch::{self, Finding, Plan, Severity, Verdict, When};

use super::Report;
use super::page::{Block, Entry, Page, Span, Tone};

impl Report for Plan {
    const COMMAND: &str = "plan";

    fn draw(&self, page: &mut Page, zones: &ZoneTable) {
        let those = |keep: fn(&Finding) -> bool| {
            self.findings
                .iter()
                .filter(|finding| keep(finding))
                .collect::<Vec<_>>()
        };
        let blockers = those(Finding::holds);
        let accepted = those(|finding| finding.accepted);
        let switch = format!("zone {} in {}", self.to.plural(), keys::ZONE);
        match self.verdict {
            Verdict::Blocked => page.conclusion(
                Tone::Bad,
                format!(
                    "blocked: {} against {switch}",
                    text::count(blockers.len(), "blocker")
                ),
            ),
            Verdict::Incomplete => page.conclusion(
                Tone::Warning,
                format!("incomplete: not all that {switch} could break was checked"),
            ),
            Verdict::Safe if accepted.is_empty() => page.conclusion(
                Tone::Good,
                format!("safe: nothing that was checked blocks {switch}"),
            ),
            Verdict::Safe => page.conclusion(
                Tone::Good,
                format!("safe: only the harm that you accepted stands against {switch}"),
            ),
        }
        section(page, "Blockers", Tone::Bad, &blockers, 25);
        let gaps: Vec<String> = self.gaps.iter().map(ToString::to_string).collect();
        page.bullets("Could not be checked", &gaps);
        section(page, "Accepted blockers", Tone::Warning, &accepted, 5);
        section(
            page,
            "Warnings",
            Tone::Warning,
            &those(|finding| finding.severity == Severity::Warning),
            5,
        );
        if !self.unread.is_empty() {
            page.heading("Not read, and so not checked");
            page.aside(text::list(&self.unread, usize::MAX));
        }
        if !self.custom_resource_groups.is_empty() {
            page.heading(
                "The controller holds the switch until it may list these groups. Set the chart value",
            );
            page.blocks.push(Block::Text(Span::plain(switch::chart_value(
                &self.custom_resource_groups,
            ))));
        }
        page.zones_for_reference(zones);
    }
}

fn section(page: &mut Page, heading: &str, tone: Tone, findings: &[&Finding], most_of_a_rule: usize) {
    if !findings.is_empty() {
        page.heading(heading);
    }
    let most = page.most(most_of_a_rule);
    for of_one_rule in findings.chunk_by(|a, b| a.rule == b.rule) {
        for finding in of_one_rule.iter().take(most) {
            let when = match finding.when {
                When::Now => "now",
                When::Reschedule => "when a pod is next scheduled",
                When::Restart => "at the next restart",
                When::NewVolume => "with the next new volume",
                When::NewNode => "with the next new node",
            };
            page.blocks.push(Block::Entry(Entry {
                is_folded: false,
                tag: Span::new(tone, finding.rule.as_str()),
                title: Span::plain(format!("{} ({when})", finding.object)),
                details: vec![
                    ("Why", Span::plain(&finding.message)),
                    ("Fix", Span::plain(&finding.fix)),
                ],
                command: finding.command.as_ref().map(Span::plain),
            }));
        }
        page.overflow(
            of_one_rule.len(),
            most,
            &format!("{} findings", of_one_rule[0].rule.as_str()),
        );
    }
}
