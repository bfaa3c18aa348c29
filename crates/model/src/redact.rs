//! Takes what could be a credential out of another program's message, as it is read.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::Str;

const MOST_CHARACTERS: usize = 1500;

/// Text that a match must have, which is quick to look for, and the pattern. Its first group stays.
const SECRETS: [(&str, &str); 7] = [
    ("@", r"(://)[^/\s@]+(?:@[^/\s@]+)*(?<after>@)"),
    (
        "=",
        r#"(?i)((?:password|passwd|\bpass|\bpwd|secret|token|credentials?|signature|\bsig|(?:access|account|api|private|secret)[_-]?key(?:[_-]?id)?)=)(?:"[^"]*"|[^\s,&"']+)"#,
    ),
    ("earer ", r#"(?i)(\bbearer )[^\s"',]+"#),
    ("eyJ", r"()\beyJ[\w-]{8,}\.[\w.-]+"),
    (
        "Encoded authorization",
        r"(Encoded authorization failure message: )[\w-]+",
    ),
    ("Mounting arguments", r"(Mounting arguments: )[^\n]*"),
    // The API server repeats a value that it refuses.
    (
        "Invalid value",
        r#"((?:env|args|command)\[\d+\][\w.]*: Invalid value: )"(?:\\.|[^"\\])*""#,
    ),
];

static PATTERNS: LazyLock<[Regex; SECRETS.len()]> =
    LazyLock::new(|| SECRETS.map(|(_, pattern)| Regex::new(pattern).expect("the pattern is valid")));

/// `message` on one line, of a bounded length.
pub(crate) fn message(message: &str) -> Str {
    // A secret that the cut would split is still seen whole.
    let mut text = Cow::Borrowed(head(message, 4 * MOST_CHARACTERS));
    for (position, (sign, _)) in SECRETS.iter().enumerate() {
        if text.contains(sign) {
            text = (PATTERNS[position].replace_all(&text, "${1}[redacted]${after}"))
                .into_owned()
                .into();
        }
    }
    head(text.trim(), MOST_CHARACTERS).replace('\n', " ").into()
}

fn head(text: &str, characters: usize) -> &str {
    text.char_indices()
        .nth(characters)
        .map_or(text, |(end, _)| &text[..end])
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_go_and_the_rest_stays() {
        for leaky in [
            "pull https://ci:hunter2@registry.example/app: denied",
            "GET https://s3.example/layer?X-Amz-Security-Token=hunter2&X-Amz-Signature=hunter2: denied",
            "mount failed\nMounting arguments: -t cifs -o user=a,hunter2 //host\nOutput: denied",
            "options username=a,password=\"hunter2 b\": denied",
            "Authorization: Bearer hunter2, denied",
            "token eyJhbGciOiJSUzI1NiJ9.hunter2.hunter2 denied",
            "spec.containers[0].env[1].value: Invalid value: \"a \\\" hunter2\": denied",
        ] {
            let message = super::message(leaky);
            assert!(
                !message.contains("hunter2") && message.ends_with("denied"),
                "{message}"
            );
        }
        let plain =
            "Post \"https://gate.policy.svc:443/admit?timeout=10s\": secret \"db\" not found, key=value";
        assert_eq!(super::message(plain), plain);
    }
}
