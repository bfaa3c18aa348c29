//! Puts new tokens in a kubeconfig's text.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use serde_saphyr::Spanned;

use super::{ID_TOKEN, REFRESH_TOKEN, Settings, Tokens};

pub fn settings(text: &str, user: &str) -> Result<Settings> {
    let kubeconfig = parse(text)?;
    let config = &kubeconfig["users"][position(&kubeconfig, user)?]["user"]["auth-provider"]["config"];
    let config = config.as_object().context("the user has no auth-provider")?;
    let texts = config
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
    Ok(Settings(texts.collect()))
}

/// Only the tokens change. Where they have no plain place yet, the whole is written anew, as kubectl always does.
pub fn with_tokens(text: &str, user: &str, tokens: &Tokens) -> Result<String> {
    let changes: Vec<(&str, &str)> = [
        (ID_TOKEN, &tokens.id_token),
        (REFRESH_TOKEN, &tokens.refresh_token),
    ]
    .into_iter()
    .filter_map(|(key, token)| Some((key, token.as_deref()?)))
    .collect();
    let mut wanted = parse(text)?;
    let index = position(&wanted, user)?;
    let config = wanted
        .pointer_mut(&format!("/users/{index}/user/auth-provider/config"))
        .and_then(Value::as_object_mut)
        .context("the user has no auth-provider")?;
    config.extend(changes.iter().map(|(key, token)| (key.to_string(), json!(token))));

    match replace(text, index, &changes).filter(|edited| parse(edited).is_ok_and(|found| found == wanted)) {
        Some(edited) => Ok(edited),
        None => Ok(serde_saphyr::to_string(&wanted)?),
    }
}

fn parse(text: &str) -> Result<Value> {
    // The parser's message would quote the file.
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true })
        .ok()
        .context("it is not one YAML document")
}

fn position(kubeconfig: &Value, user: &str) -> Result<usize> {
    let users = kubeconfig["users"].as_array();
    users
        .and_then(|users| users.iter().position(|known| known["name"] == user))
        .with_context(|| format!("it has no user {user}"))
}

fn replace(text: &str, index: usize, changes: &[(&str, &str)]) -> Option<String> {
    let places = places(text, index)?;
    let mut edits: Vec<(&Range<usize>, &str)> = changes
        .iter()
        .map(|(key, token)| Some((places.get(*key)?, *token)))
        .collect::<Option<_>>()?;
    edits.sort_by_key(|(place, _)| place.start);
    let (mut edited, mut copied) = (String::new(), 0);
    for (place, token) in edits {
        edited.push_str(text.get(copied..place.start)?);
        // A JSON string is a YAML string too.
        edited.push_str(&json!(token).to_string());
        copied = place.end;
    }
    Some(edited + text.get(copied..)?)
}

/// The bytes that each value of a user's provider takes.
fn places(text: &str, index: usize) -> Option<HashMap<String, Range<usize>>> {
    #[derive(Deserialize)]
    struct Kubeconfig {
        users: Vec<Named>,
    }
    #[derive(Deserialize)]
    struct Named {
        user: Option<User>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct User {
        auth_provider: Option<Provider>,
    }
    #[derive(Deserialize)]
    struct Provider {
        config: Option<HashMap<String, Spanned<Value>>>,
    }
    let users = serde_saphyr::from_str::<Kubeconfig>(text).ok()?.users;
    let config = users.into_iter().nth(index)?.user?.auth_provider?.config?;
    let place = |(key, value): (String, Spanned<Value>)| {
        let span = value.defined.span();
        let start = span.byte_offset()? as usize;
        Some((key, start..start + span.byte_len()? as usize))
    };
    Some(config.into_iter().filter_map(place).collect())
}

#[cfg(test)]
mod tests {
    use super::{Tokens, parse, with_tokens};

    fn kubeconfig(config: &str) -> String {
        format!(
            "# café\nusers:\n- name: other\n  user: {{token: old, username: 'no'}}\n- name: me\n  user:\n    auth-provider:\n      \
             name: oidc\n      config:{config}\nunknown: ['1', 'on']\n"
        )
    }

    fn refreshed(text: &str) -> String {
        let tokens = Tokens {
            id_token: Some("a.b.c".into()),
            refresh_token: Some("1//new #".into()),
        };
        with_tokens(text, "me", &tokens).unwrap()
    }

    #[test]
    fn only_the_tokens_change() {
        for (before, after) in [
            (
                "\n        refresh-token: old # mine\r\n        id-token: 'old'",
                "\n        refresh-token: \"1//new #\" # mine\r\n        id-token: \"a.b.c\"",
            ),
            (
                r#" {"id-token": "", "refresh-token": "old"}"#,
                r#" {"id-token": "a.b.c", "refresh-token": "1//new #"}"#,
            ),
        ] {
            assert_eq!(refreshed(&kubeconfig(before)), kubeconfig(after));
        }
    }

    #[test]
    fn no_value_is_lost_where_the_tokens_have_no_plain_place() {
        let expected = parse(&kubeconfig(" {id-token: a.b.c, refresh-token: '1//new #'}")).unwrap();
        for config in [
            " {refresh-token: old}",
            "\n        id-token:\n        refresh-token: >-\n          old",
            " {id-token: &both old, refresh-token: *both}",
        ] {
            let edited = refreshed(&kubeconfig(config));
            assert_eq!(parse(&edited).unwrap(), expected, "{edited}");
            // kubectl reads YAML 1.1, where these would be booleans.
            assert!(
                !edited.contains(": no\n") && !edited.contains("- on\n"),
                "{edited}"
            );
        }
    }
}
