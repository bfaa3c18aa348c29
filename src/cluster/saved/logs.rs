//! Takes the containers' logs out of what `kubectl cluster-info dump` prints.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use memchr::memmem;

const START: &[u8] = b"==== START logs for ";
const END: &[u8] = b"==== END logs for ";

/// Each line of a log becomes an empty one, so that errors still give the right line.
pub struct WithoutLogs<R> {
    input: R,
    is_at_line_start: bool,
    /// Read, and yet to be handed on.
    held: VecDeque<u8>,
}

impl<R: BufRead> WithoutLogs<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            is_at_line_start: true,
            held: VecDeque::new(),
        }
    }

    fn hold_line_or_skip_log(&mut self) -> io::Result<()> {
        let mut line = Vec::new();
        self.input.read_until(b'\n', &mut line)?;
        let Some(container) = line.strip_prefix(START) else {
            self.held.extend(line);
            return Ok(());
        };
        // A log need not end in a newline, and may quote another container's marker.
        let end = [END, container.trim_ascii_end()].concat();
        while !line.trim_ascii_end().ends_with(&end) {
            self.held.push_back(b'\n');
            line.clear();
            if self.input.read_until(b'\n', &mut line)? == 0 {
                return Err(io::Error::other(
                    "the file is cut short, in the middle of a container's log",
                ));
            }
        }
        self.held.push_back(b'\n');
        Ok(())
    }
}

impl<R: BufRead> Read for WithoutLogs<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && self.is_at_line_start && self.input.fill_buf()?.starts_with(b"=") {
            self.hold_line_or_skip_log()?;
        }
        if !self.held.is_empty() {
            return self.held.read(buffer);
        }
        let available = self.input.fill_buf()?;
        let available = &available[..available.len().min(buffer.len())];
        let length = memmem::find(available, b"\n=").map_or(available.len(), |newline| newline + 1);
        buffer[..length].copy_from_slice(&available[..length]);
        self.is_at_line_start = available[..length]
            .last()
            .map_or(self.is_at_line_start, |last| *last == b'\n');
        self.input.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Read};

    use super::WithoutLogs;

    #[test]
    fn logs_become_empty_lines_wherever_the_chunks_end() {
        let dump = "{}\n==== START logs for container a of pod n/p ====\r\n{\"kind\":\n==== END logs for other ====\n\
                    no newline==== END logs for container a of pod n/p ====\r\n= kept\n[]";
        for capacity in 1..=dump.len() {
            let mut text = String::new();
            WithoutLogs::new(BufReader::with_capacity(capacity, dump.as_bytes()))
                .read_to_string(&mut text)
                .unwrap();
            assert_eq!(text, "{}\n\n\n\n\n= kept\n[]", "chunks of {capacity}");
        }
        assert!(
            WithoutLogs::new(&dump.as_bytes()[..70])
                .read_to_string(&mut String::new())
                .is_err()
        );
    }
}
