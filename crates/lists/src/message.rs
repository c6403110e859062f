//! Formatting of error messages that name options or quote input.

/// Spells an option as a frontend's users write it. `name` is the snake_case keyword.
pub type OptionFormatter = fn(name: &str, value: Option<&str>) -> String;

/// The [`OptionFormatter`] of every `Display` implementation in this crate.
pub(crate) fn format_neutral_option(name: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("`{name}`"), |value| format!("`{name}={value}`"))
}

/// Implements `Display` and `Error` for types that have `format_message`.
macro_rules! impl_error {
    ($($error:ty),+) => {$(
        impl std::fmt::Display for $error {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.format_message($crate::message::format_neutral_option))
            }
        }

        impl std::error::Error for $error {}
    )+};
}
pub(crate) use impl_error;

/// Quotes `text` for a message: truncated, with control characters escaped and credentials hidden.
pub fn quote_excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 72;
    let text = &*redact_credentials(text);
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Hides the user information of a URL. The URL may be malformed, so this errs towards hiding more.
fn redact_credentials(text: &str) -> std::borrow::Cow<'_, str> {
    let end = ["@", "[at]", "(at)"].iter().filter_map(|marker| text.rfind(marker)).max();
    let Some((before, after)) = end.map(|end| text.split_at(end)) else { return text.into() };
    let start = match before.find("//") {
        Some(slashes) if !before[..slashes].contains('@') => slashes + 2,
        _ if before.trim_start_matches("mailto:").contains(':') => 0,
        _ => return text.into(),
    };
    format!("{}***{after}", &before[..start]).into()
}
