//! Fits text and commands to the terminal.

use textwrap::{Options, WordSeparator, WordSplitter};

/// Longer lines are hard to read, however wide the terminal is.
const WIDEST: usize = 110;
const NARROWEST: usize = 40;

/// 80 where the output is no terminal, unless `COLUMNS` says otherwise.
pub fn terminal_width() -> usize {
    let stated = std::env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.parse().ok());
    stated
        .unwrap_or_else(textwrap::termwidth)
        .clamp(NARROWEST, WIDEST)
}

/// Breaks only at spaces, so that a name can still be copied.
pub fn text(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(text, options)
        .into_iter()
        .map(String::from)
        .collect()
}

/// Breaks a command so that it still runs when pasted: between words with a backslash, and between the
/// members of a quoted JSON patch with none.
pub fn command(command: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    let mut starts_command = false;
    for piece in pieces(command) {
        let line = lines.last_mut().expect("there is a line");
        let is_full = line.len() + piece.trim_end().len() + " \\".len() > width;
        if command.len() > width && !line.is_empty() && (is_full || starts_command) {
            line.extend(line.ends_with(' ').then_some('\\'));
            let indent = if starts_command || piece.len() + 2 > width {
                ""
            } else {
                "  "
            };
            lines.push(format!("{indent}{piece}"));
        } else {
            line.push_str(piece);
        }
        starts_command = piece == "&& " || piece.ends_with("; ");
    }
    lines
}

/// The parts of a command that have to stay on one line.
fn pieces(command: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let mut is_json = false;
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut previous = ' ';
    command.split_inclusive(move |c| {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = !is_quoted || is_in_string,
            '\'' => is_quoted = !is_quoted,
            '[' | '{' if previous == '\'' && is_quoted && !is_in_string => is_json = true,
            '"' if is_json => is_in_string = !is_in_string,
            ' ' if !is_quoted => is_json = false,
            _ => {}
        }
        previous = c;
        if is_quoted {
            is_json && !is_in_string && c == ','
        } else {
            c == ' '
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(script: &str) -> Vec<serde_json::Value> {
        let script = format!("kubectl() {{ printf '%s\\0' \"$@\"; }}\n{script}");
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .output()
            .unwrap();
        let words = String::from_utf8(output.stdout).unwrap();
        words
            .split('\0')
            .map(|word| serde_json::from_str(word).unwrap_or_else(|_| word.into()))
            .collect()
    }

    #[test]
    fn a_broken_command_passes_the_same_arguments() {
        let whole = r#"kubectl patch pod 'a, b' -p '[{"op":"add","path":"/a,b c","value":"it'\''s \",\" here"},{"op":"remove"}]' && kubectl delete pod 'x'\'' y,z'; kubectl uncordon n"#;
        assert_eq!(arguments(whole).len(), 11);
        for width in 10..100 {
            let lines = command(whole, width);
            assert!(lines.len() > 1);
            assert_eq!(arguments(&lines.join("\n     ")), arguments(whole), "{lines:#?}");
        }
    }
}
