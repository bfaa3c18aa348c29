//! Draws a page as one self-contained HTML file. The template escapes every value.

use std::io::{self, Write};

use askama::Template;

use super::page::{Block, Page, Span, Tone};
use super::picture::MOST_MARKS;

#[derive(Template)]
#[template(path = "report.html")]
struct Html<'a> {
    page: &'a Page,
}

impl Span {
    fn class(&self) -> &'static str {
        match self.tone {
            Tone::Plain => "plain",
            Tone::Quiet => "quiet",
            Tone::Good => "good",
            Tone::Warning => "warning",
            Tone::Bad => "bad",
        }
    }
}

pub fn write(page: &Page, out: &mut impl Write) -> io::Result<()> {
    Html { page }.write_into(out)?;
    writeln!(out)
}
