//! A client's default headers, which reqwest shows only in the client's `Debug` text.

/// What comes just before them there.
pub(crate) const LABEL: &str = "default_headers:";

pub(crate) struct DefaultHeader<'a> {
    pub(crate) name: &'a str,
    pub(crate) is_sensitive: bool,
}

/// Reads `{"a": "text", "b": Sensitive}` from the start of `text`. Anything else gives `None`, so
/// that a change in reqwest cannot pass for a client without credentials.
pub(crate) fn parse(text: &str) -> Option<Vec<DefaultHeader<'_>>> {
    let (mut rest, mut headers) = (text.strip_prefix(" {")?, Vec::new());
    loop {
        let (name, value) = rest.strip_prefix('"')?.split_once("\": ")?;
        let after_mark = value.strip_prefix("Sensitive");
        headers.push(DefaultHeader { name, is_sensitive: after_mark.is_some() });
        rest = after_mark.or_else(|| after_quoted(value))?;
        if rest.starts_with('}') {
            // Every client has this one, so a list without it is not whole.
            return headers.iter().any(|header| header.name == "accept").then_some(headers);
        }
        rest = rest.strip_prefix(", ")?;
    }
}

/// A quote within a value is escaped, but a backslash is not. So a value that ends in one is read
/// up to the start of the next name, at which `parse` gives up.
fn after_quoted(text: &str) -> Option<&str> {
    let text = text.strip_prefix('"')?;
    let (end, _) = text.match_indices('"').find(|&(at, _)| !text[..at].ends_with('\\'))?;
    Some(&text[end + 1..])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_text_of_another_form_is_not_read_in_part() {
        let headers = super::parse(r#" {"accept": "\"}", "a": Sensitive}, timeout: 1s }"#).unwrap();
        let headers = Vec::from_iter(headers.iter().map(|it| (it.name, it.is_sensitive)));
        assert_eq!(headers, [("accept", false), ("a", true)]);
        for text in [
            " {}",
            " 2 }",
            r#" {"user-agent": "a"}"#,
            r#" {"accept": "*/*", ..}"#,
            r#" {"accept": "*/*", a: "b"}"#,
            r#" {"accept": "*/*", "a": <redacted>}"#,
            r#" {"accept": "*/*\", "a": "b"}"#,
            r#" {"accept": ["*/*"], "a": ["b"]}"#,
            r#" [("accept", "*/*"), ("a", "b")]"#,
        ] {
            assert!(super::parse(text).is_none(), "{text}");
        }
    }
}
