//! `what-if` for people: the verdict, what stops serving, and what to fix first.

mod details;
mod headline;
mod matrix;
mod picture;
mod remarks;
mod words;

use itertools::Itertools;
use serde::Serialize;
use zonewise_diagnosis::what_if::{Assessment, Fix};
use zonewise_model::ZoneTable;

use super::Report;
use super::page::{Block, Entry, Page, Room, Span};
use crate::report::page::Html;
use matrix::Matrix;
pub use picture::MOST_MARKS;

/// With no more workloads in trouble than this, there is room for their cures and commands.
const FEW: usize = 3;
const MOST_FIXES: usize = 6;
const MOST_GAPS: usize = 4;

/// The report of `zonewise what-if`.
#[derive(Serialize)]
pub struct WhatIf {
    #[serde(flatten)]
    pub assessment: Assessment,
    #[serde(skip)]
    pub all_reasons: bool,
}

impl Report for WhatIf {
    const COMMAND: &str = "what-if";
    const WRAPS: bool = true;

    fn draw(&self, page: &mut Page, zones: &ZoneTable) {
        let (scenarios, is_page) = (&self.assessment.scenarios[..], page.room == Room::Ample);
        let matrix = Matrix::new(scenarios, self.all_reasons);
        let is_whole = self.all_reasons || is_page;
        let is_brief = !is_whole && matrix.troubled().count() > FEW;
        headline::draw(page, &self.assessment);
        remarks::essentials(page, &matrix);
        details::blockers(page, scenarios, is_whole);

        page.blocks.push(Block::Html(Html::Panes));
        matrix.draw(page);
        page.blocks.push(Block::Html(Html::NextPane));
        let mut fixes = self.assessment.fixes.iter().collect_vec();
        match scenarios {
            [only] if !is_brief && !is_page => {
                let shown = details::workloads(page, only, self.all_reasons);
                fixes.retain(|fix| shown.iter().all(|cure| cure.changes != fix.cure.changes));
            }
            _ if !is_whole => details::causes_in_brief(page, &matrix),
            _ => {}
        }
        draw_fixes(page, &fixes, &matrix, is_brief);
        page.blocks.push(Block::Html(Html::EndOfPanes));

        page.bullets("Also", remarks::of_all(scenarios, is_whole));
        for forecast in scenarios
            .iter()
            .filter(|_| is_page || (is_whole && scenarios.len() > 1))
        {
            details::scenario(page, forecast, scenarios.len() > 1);
        }
        let gaps = scenarios
            .iter()
            .flat_map(|forecast| &forecast.gaps)
            .sorted_by_key(|gap| !gap.withholds);
        let gaps = gaps.map(super::gap_line).unique().collect_vec();
        let shown = if is_whole { gaps.len() } else { MOST_GAPS };
        page.bullets("Not judged", gaps.iter().take(shown));
        page.overflow(gaps.len(), shown, "that were not judged");
        if !is_whole && (is_brief || (scenarios.len() > 1 && matrix.troubled().next().is_some())) {
            page.heading("--all-reasons shows the rest. --accept=KIND/NAMESPACE/NAME accepts a risk.");
        }
        page.zones_for_reference(zones);
    }
}

/// In brief, the workloads that get the same advice share a line, and there are no commands.
fn draw_fixes(page: &mut Page, fixes: &[&Fix], matrix: &Matrix<'_>, is_brief: bool) {
    let is_for_lone_pod = |fix: &Fix| {
        matrix
            .rows
            .iter()
            .any(|row| row.worst.workload == fix.workloads[0] && row.worst.is_lone_pod())
    };
    let are_alike = |a: &Fix, b: &Fix| {
        a.cure.message == b.cure.message
            && a.leaves.is_harm() == b.leaves.is_harm()
            && is_for_lone_pod(a) == is_for_lone_pod(b)
    };
    let mut groups: Vec<(Vec<&String>, &Fix)> = Vec::new();
    for fix in fixes {
        let names = fix.workloads.iter();
        match groups
            .iter_mut()
            .find(|(_, first)| is_brief && are_alike(first, fix))
        {
            Some((alike, _)) => alike.extend(names),
            None => groups.push((names.collect(), fix)),
        }
    }
    if !groups.is_empty() {
        page.heading("Fix first");
    }
    let shown = if is_brief { MOST_FIXES } else { groups.len() };
    for (position, (names, fix)) in groups.iter().take(shown).enumerate() {
        let rest = if fix.leaves.is_harm() {
            format!(" It is then still {}.", fix.leaves)
        } else {
            String::new()
        };
        let mut entry = Entry::of_cure(position, &fix.cure);
        entry.title = Span::plain(format!(
            "{}: {}.{rest}",
            words::names(names.iter().copied(), if names.len() > 3 { 1 } else { 3 }),
            fix.cure.message
        ));
        entry.is_folded = page.room == Room::Ample;
        if is_brief {
            (entry.details, entry.command) = (Vec::new(), None);
        }
        page.blocks.push(Block::Entry(entry));
    }
    page.overflow(groups.len(), shown, "fixes");
}
