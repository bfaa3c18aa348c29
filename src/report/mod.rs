//! Views of the reports. JSON and YAML serialize the report itself; the terminal and HTML both
//! draw one [`Page`] made from it, so they cannot say different things.

mod explain;
mod grid;
mod html;
mod nodes;
mod page;

mod plan;
mod segments;
mod terminal;
mod what_if;
mod wrap;
mod zones;

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde::Serialize;
use zonewise_diagnosis::Gap;
use zonewise_model::ZoneTable;

pub use explain::Explained;
use page::{Page, Room};
pub use what_if::WhatIf;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
    Html,
}

pub trait Report: Serialize {
    /// The command that makes the report.
    const COMMAND: &str;

    fn draw(&self, page: &mut Page, zones: &ZoneTable);

    /// Whether lines are broken at the terminal's edge.
    const WRAPS: bool = false;
}

pub fn print<R: Report>(format: Format, report: &R, zones: &ZoneTable) -> Result<()> {
    let page = |room| {
        let mut page = Page::new(R::COMMAND, room);
        report.draw(&mut page, zones);
        page
    };
    match format {
        Format::Json => print_json(report),
        Format::Yaml => print_yaml(report),
        Format::Html => to_stdout(|out| html::write(&page(Room::Ample), out)),
        Format::Table => {
            let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
            to_stdout(|out| {
                terminal::write(
                    &page(Room::Tight),
                    colour,
                    R::WRAPS.then(wrap::terminal_width),
                    out,
                )
            })
        }
    }
}

/// A gap that stands between the answer and exit 0 says how to accept it.
fn gap_line(gap: &Gap) -> String {
    match gap.withholds {
        true => format!("{} (--accept={})", gap.message, gap.code),
        false => gap.message.clone(),
    }
}

type Stdout = BufWriter<io::StdoutLock<'static>>;

pub fn to_stdout(write: impl FnOnce(&mut Stdout) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // The reader has seen enough. The exit code must still give the verdict.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    to_stdout(|out| {
        serde_json::to_writer_pretty(EscapeControls(&mut *out), value)?;
        writeln!(out)
    })
}

pub fn print_yaml(value: &impl Serialize) -> Result<()> {
    to_stdout(|out| {
        serde_saphyr::to_io_writer(out, value).map_err(|error| match error {
            serde_saphyr::ser::Error::IO { error } => error,
            other => io::Error::other(other.to_string()),
        })
    })
}

/// JSON allows DEL and the C1 controls unescaped, and some terminals act on them.
struct EscapeControls<W>(W);

impl<W: Write> Write for EscapeControls<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|byte| *byte < 0x7f) {
            return self.0.write(bytes);
        }
        // serde_json writes whole characters at a time.
        for c in String::from_utf8_lossy(bytes).chars() {
            if is_unprintable(c) {
                write!(self.0, "\\u{:04x}", u32::from(c))?
            } else {
                write!(self.0, "{c}")?
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Control characters, and those that reorder the text around them.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text`, with whatever a terminal would act on spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if is_unprintable(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// A remark on stderr that does not stop the command.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "zonewise: {}", printable(text));
}
