//! Any Rust string in a `text` column, which cannot hold NUL. JSON needs none of this.

/// One text starts with another exactly if their escaped forms do.
pub fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('\0', r"\0")
}

pub fn unescape(text: &str) -> String {
    text.split(r"\\").map(|part| part.replace(r"\0", "\0")).collect::<Vec<_>>().join(r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mix_of_the_special_characters_comes_back() {
        for number in 0..4_usize.pow(6) {
            let text: String =
                (0..6).map(|place| ['\\', '\0', '0', 'é'][number >> (2 * place) & 3]).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
