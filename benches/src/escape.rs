//! Keeps a file's name text, whatever it is written into.

/// For the content of an XML element.
pub fn xml(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// For a line or a table's cell of Markdown.
pub fn markdown(text: &str) -> String {
    let letters: Vec<_> = printable(text).chars().collect();
    let is_word = |at: usize| letters.get(at).is_some_and(|letter| letter.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        let is_inside_word = is_word(at.wrapping_sub(1)) && is_word(at + 1);
        if r"\`*[]<>|&~$".contains(letter) || (letter == '_' && !is_inside_word) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || "\u{fffe}\u{ffff}".contains(letter), " ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn markdown_keeps_plain_names_and_disarms_others() {
        assert_eq!(super::markdown("lp_fit2d-3.mtx"), "lp_fit2d-3.mtx");
        assert_eq!(super::markdown("_a|b\n<i>*"), r"\_a\|b \<i\>\*");
    }
}
