//! JSON that is read as it arrives, each byte once.

use serde_json::{Map, Value};

const MOST_LEVELS: usize = 128;

/// The first object or array in a text, as far as it has come. It checks nothing: whoever needs
/// valid JSON parses the whole text at its end.
#[derive(Debug, Default)]
pub(crate) struct PartialJson {
    root: Option<Value>,
    /// For each open object or array, the key of the member that is being read, if there is one.
    open: Vec<Option<String>>,
    token: Token,
    /// What has been read of the token, and is not in `root` yet.
    pending: String,
    /// An escape sequence that has not ended.
    escape: String,
    has_changed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Token {
    #[default]
    None,
    Key,
    Text,
    /// A number or a keyword. It is shown once it has ended, since 1 is no start of 15.
    Bare,
    End,
}

impl PartialJson {
    pub fn value(&self) -> Option<&Value> {
        self.root.as_ref()
    }

    /// Says whether the value has changed.
    pub fn push(&mut self, text: &str) -> bool {
        text.chars().for_each(|next| self.read(next));
        if self.token == Token::Text {
            self.extend_text();
        }
        std::mem::take(&mut self.has_changed)
    }

    fn read(&mut self, next: char) {
        match (self.token, next) {
            (Token::End, _) => {}
            (Token::Key | Token::Text, _) if next == '\\' || !self.escape.is_empty() => {
                self.read_escape(next)
            }
            (Token::Key, '"') => {
                let key = std::mem::take(&mut self.pending);
                self.open.last_mut().map(|member| member.insert(key));
                self.token = Token::None;
            }
            (Token::Text, '"') => self.token = (self.extend_text(), Token::None).1,
            (Token::Bare, ',' | ']' | '}' | ' ' | '\t' | '\r' | '\n') => {
                if let Ok(value) = serde_json::from_str(&std::mem::take(&mut self.pending)) {
                    self.insert(value);
                }
                self.token = Token::None;
                self.read(next);
            }
            (Token::Key | Token::Text | Token::Bare, _) => self.pending.push(next),
            (Token::None, _) => self.begin(next),
        }
    }

    fn begin(&mut self, next: char) {
        match next {
            '{' | '[' if self.open.len() == MOST_LEVELS => self.token = Token::End,
            '{' | '[' => {
                self.insert(if next == '{' { Map::new().into() } else { Value::Array(Vec::new()) });
                self.open.push(None);
            }
            _ if self.open.is_empty() => {}
            '}' | ']' if self.open.len() == 1 => self.token = Token::End,
            '}' | ']' => drop(self.open.pop()),
            ',' => drop(self.open.last_mut().map(Option::take)),
            ':' | ' ' | '\t' | '\r' | '\n' => {}
            '"' if self.wants_key() => self.token = Token::Key,
            '"' => self.token = (self.insert("".into()), Token::Text).1,
            _ => (self.token, self.pending) = (Token::Bare, next.into()),
        }
    }

    fn read_escape(&mut self, next: char) {
        /// That of a pair of surrogates.
        const LONGEST: usize = 12;
        self.escape.push(next);
        match serde_json::from_str::<String>(&format!("\"{}\"", self.escape)) {
            Ok(text) => self.pending.push_str(&text),
            Err(_) if self.escape.len() < LONGEST => return,
            Err(_) => self.pending.push(char::REPLACEMENT_CHARACTER),
        }
        self.escape.clear();
    }

    fn wants_key(&mut self) -> bool {
        let innermost = self.open.len() - 1;
        self.open[innermost].is_none()
            && descend(&mut self.root, &self.open[..innermost]).is_some_and(|it| it.is_object())
    }

    fn insert(&mut self, value: Value) {
        self.has_changed = true;
        let Some((key, outer)) = self.open.split_last() else { return self.root = Some(value) };
        match (descend(&mut self.root, outer), key) {
            (Some(Value::Array(items)), _) => items.push(value),
            (Some(Value::Object(fields)), Some(key)) => drop(fields.insert(key.clone(), value)),
            _ => {}
        }
    }

    fn extend_text(&mut self) {
        if let Some(Value::String(text)) = descend(&mut self.root, &self.open) {
            self.has_changed |= !self.pending.is_empty();
            text.push_str(&self.pending);
        }
        self.pending.clear();
    }
}

fn descend<'a>(root: &'a mut Option<Value>, keys: &[Option<String>]) -> Option<&'a mut Value> {
    keys.iter().try_fold(root.as_mut()?, |value, key| match value {
        Value::Array(items) => items.last_mut(),
        other => other.get_mut(key.as_ref()?),
    })
}
