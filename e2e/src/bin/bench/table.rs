//! A Markdown table of figures and their targets, printed row by row as they are measured.

use crate::measure::Cost;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Mebibytes,
    Count,
    /// A multiple of the named baseline.
    Times(&'static str),
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 1.0 => format!("{:.0} ms", value * 1000.0),
            Self::Seconds => format!("{value:.2} s"),
            Self::Mebibytes => format!("{value:.0} MiB"),
            Self::Count => format!("{}", (value * 1000.0).round() / 1000.0),
            Self::Times(baseline) => format!("{value:.2} × {baseline}"),
        }
    }
}

pub fn heading(title: &str) {
    println!("\n### {title}\n\n| | Measured | Target | |\n|---|---|---|---|");
}

pub fn figure(what: &str, value: f64, unit: Unit, at_most: Option<f64>) {
    let (target, outcome) = match at_most {
        Some(limit) => (
            format!("at most {}", unit.show(limit)),
            if value <= limit { "met" } else { "**missed**" },
        ),
        None => (String::new(), ""),
    };
    println!("| {what} | {} | {target} | {outcome} |", unit.show(value));
}

pub fn cost(
    what: &str,
    Cost {
        wall,
        cpu,
        peak_memory,
    }: Cost,
) {
    let (wall, cpu, peak) = (
        Unit::Seconds.show(wall),
        Unit::Seconds.show(cpu),
        Unit::Mebibytes.show(peak_memory),
    );
    println!("| {what} | {wall}, CPU {cpu}, peak {peak} | | |");
}
