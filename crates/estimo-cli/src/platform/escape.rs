//! Names, labels and logs come from other people, and must not act on the terminal that shows them.

fn escape(text: &str, kept: &[char], escaped: fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !kept.contains(&letter) {
            shown += &escaped(letter);
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// For a table, where a line break or a tab would also forge a row or a column.
pub fn cell(text: &str) -> String {
    escape(text, &[], |letter| letter.escape_default().to_string())
}

/// For text that may have several lines.
pub fn lines(text: &str) -> String {
    escape(text, &['\n', '\t'], |letter| letter.escape_default().to_string())
}

/// For JSON that has been written. It escapes only the first 32 control characters itself.
pub fn json(text: &str) -> String {
    escape(text, &['\n'], |letter| format!("\\u{:04x}", u32::from(letter)))
}
