//! Checks what a model wrote against a schema, and says what to fix in words that a model can use.
//!
//! Three habits of models are repaired in place, each only where the value would otherwise fail:
//! `null` for an optional property, a value in quotes such as `"20"` or `"[1]"`, and `5.0` for `5`.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value};

use super::json::at;
use super::rules::{NodeId, Object, Rule, Rules};
use super::values::{Brief, decode_quoted, has_type, repair_type, violation};
use crate::values::error::{Error, ErrorKind, Result};

const MOST_PROBLEMS: usize = 10;
/// Above JSON's own limit of 128 levels, since a level may pass through a reference and a union.
const MOST_DEPTH: usize = 400;
/// Ambiguous unions and shared references can take exponential time, so there is a budget.
const MOST_STEPS: usize = 20_000_000;

pub(crate) struct Validator(Rules);

impl Validator {
    /// Providers take only object schemas, for arguments and for answers.
    pub fn for_object(schema: &Value) -> Result<Self> {
        let unusable = |why| Error::new(ErrorKind::Config, format!("unusable schema: {why}"));
        if schema["type"] != "object" {
            return Err(unusable(r#"its root must have "type": "object""#.to_owned()));
        }
        Rules::read(schema).map(Self).map_err(unusable)
    }

    pub fn check(&self, value: &mut Value) -> Result<(), String> {
        if self.walk(value, true)? {
            // A rule may have passed the value before a later one repaired it.
            self.walk(value, false)?;
        }
        Ok(())
    }

    /// Like [`check`](Self::check), and lets `respell` put right a failing value's aliases.
    pub fn check_respelling(
        &self,
        value: &mut Value,
        respell: impl Fn(&mut Value) -> bool,
    ) -> Result<(), String> {
        // An object that takes any key would take an alias too, without its field's constraints.
        let is_open = |rule: &Rule| match rule {
            Rule::Object(object) if !object.properties.is_empty() => {
                !object.patterns.is_empty() || object.others.is_some_and(|id| !self.0.is_never(id))
            }
            Rule::Unevaluated(id) => !self.0.is_never(*id),
            _ => false,
        };
        if self.0.nodes.iter().flatten().any(is_open) {
            respell(value);
        }
        let mut checked = self.check(value);
        // A slip can hide an alias until it is repaired, and an alias a slip.
        for _ in 0..3 {
            if checked.is_ok() || !respell(value) {
                break;
            }
            checked = self.check(value);
        }
        checked
    }

    /// Says whether anything was repaired.
    fn walk(&self, value: &mut Value, repair: bool) -> Result<bool, String> {
        let (problems, depth, trials, steps, exhausted, has_repaired) = Default::default();
        let mut walk = Walk {
            rules: &self.0,
            problems,
            depth,
            trials,
            steps,
            exhausted,
            repair,
            has_repaired,
        };
        walk.node(0, value, &Path::Root);
        match walk.problems.as_slice() {
            _ if walk.exhausted => Err("the value is too deep or too complex to check".into()),
            [] => Ok(walk.has_repaired),
            problems => Err(problems.join("; ")),
        }
    }
}

enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Path::Root => Ok(()),
            Path::Key(Path::Root, key) => f.write_str(key),
            Path::Key(parent, key) => write!(f, "{parent}.{key}"),
            Path::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

struct Walk<'a> {
    rules: &'a Rules,
    problems: Vec<String>,
    depth: usize,
    /// How many trials enclose this point. A trial wants only a yes or a no.
    trials: usize,
    steps: usize,
    exhausted: bool,
    repair: bool,
    has_repaired: bool,
}

impl<'a> Walk<'a> {
    fn fail(&mut self, path: &Path, problem: fmt::Arguments) -> bool {
        if self.trials == 0 && self.problems.len() < MOST_PROBLEMS {
            self.problems.push(at(&path.to_string(), problem));
        }
        false
    }

    /// Like `all`, but outside a trial it goes on after a failure, to find every problem.
    fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut check: impl FnMut(&mut Self, T) -> bool,
    ) -> bool {
        let mut valid = true;
        for item in items {
            valid &= check(self, item);
            if !valid && (self.trials > 0 || self.problems.len() >= MOST_PROBLEMS || self.exhausted)
            {
                break;
            }
        }
        valid
    }

    fn node(&mut self, id: NodeId, value: &mut Value, path: &Path) -> bool {
        self.steps += 1;
        self.exhausted |= self.depth >= MOST_DEPTH || self.steps > MOST_STEPS;
        if self.exhausted {
            return false;
        }
        self.depth += 1;
        // A value of the wrong type has no other problem worth naming.
        let rules = &self.rules.nodes[id];
        let (typed, others) = rules.split_at(usize::from(matches!(rules[..], [Rule::Type(_), ..])));
        // Only parts that match describe properties, so after a failure too few would seem known.
        let (others, last) = others
            .split_at(others.len() - usize::from(matches!(others, [.., Rule::Unevaluated(_)])));
        let mut check = |rules| self.each(rules, |walk, rule| walk.rule(id, rule, value, path));
        let valid = check(typed) && check(others) && check(last);
        self.depth -= 1;
        valid
    }

    /// Whether the value matches as it is.
    fn matches(&mut self, id: NodeId, value: &mut Value) -> bool {
        let repair = std::mem::replace(&mut self.repair, false);
        let valid = self.trial(id, value);
        self.repair = repair;
        valid
    }

    fn trial(&mut self, id: NodeId, value: &mut Value) -> bool {
        self.trials += 1;
        let valid = self.node(id, value, &Path::Root);
        self.trials -= 1;
        valid
    }

    fn rule(&mut self, owner: NodeId, rule: &'a Rule, value: &mut Value, path: &Path) -> bool {
        match (rule, &mut *value) {
            (Rule::Items { prefix, rest }, Value::Array(items)) => {
                self.each(items.iter_mut().enumerate(), |walk, (index, item)| {
                    let schema = prefix.get(index).or(rest.as_ref());
                    schema.is_none_or(|&id| walk.node(id, item, &Path::Index(path, index)))
                })
            }
            (Rule::Object(object), Value::Object(fields)) => self.object(object, fields, path),
            (Rule::All(all), _) => self.each(all, |walk, &id| walk.node(id, value, path)),
            (Rule::Any { branches, exactly_one }, _) => {
                self.union(branches, *exactly_one, value, path)
            }
            _ => self.rare_rule(owner, rule, value, path),
        }
    }

    /// Apart from `rule`, to keep the frames of the usual recursion small.
    fn rare_rule(&mut self, owner: NodeId, rule: &'a Rule, value: &mut Value, path: &Path) -> bool {
        match (rule, &mut *value) {
            (Rule::Type(types), _) => {
                self.has_repaired |= self.repair && repair_type(types, value);
                has_type(types, value)
                    || self.fail(
                        path,
                        format_args!("expected {}, got {}", types.join(" or "), Brief(value)),
                    )
            }
            (Rule::Contains { schema, min, max }, Value::Array(items)) => {
                let found = items.iter_mut().map(|item| u64::from(self.matches(*schema, item)));
                (*min..=*max).contains(&found.sum::<u64>())
                    || self
                        .fail(path, format_args!("has too few or too many of the required items"))
            }
            (Rule::PropertyNames(id), Value::Object(fields)) => self
                .each(fields.keys(), |walk, key| {
                    walk.node(*id, &mut key.as_str().into(), &Path::Key(path, key))
                }),
            (Rule::Dependent(name, id), Value::Object(fields)) if fields.contains_key(name) => {
                self.node(*id, value, path)
            }
            (Rule::Unevaluated(id), Value::Object(_)) => {
                let mut described = BTreeSet::new();
                self.find_described(owner, false, value, &mut described);
                let misplaced =
                    value.as_object().into_iter().flat_map(Map::keys).find(|key| {
                        !described.contains(*key) && self.rules.mentions(owner, key, 0)
                    });
                if let Some(key) = misplaced.filter(|_| self.rules.is_never(*id)) {
                    return self.fail(
                        &Path::Key(path, key),
                        format_args!(
                            "belongs to a form whose other properties are missing or wrong"
                        ),
                    );
                }
                let fields = value.as_object_mut().into_iter().flatten();
                self.each(
                    fields.filter(|(key, _)| !described.contains(*key)),
                    |walk, (key, field)| {
                        walk.other_property(*id, field, &Path::Key(path, key), described.iter())
                    },
                )
            }
            (Rule::Not(id), _) => {
                !self.matches(*id, value) || self.fail(path, format_args!("this value is excluded"))
            }
            (Rule::If { test, then, otherwise }, _) => {
                let next = if self.matches(*test, value) { then } else { otherwise };
                next.is_none_or(|id| self.node(id, value, path))
            }
            _ => violation(rule, value).is_none_or(|why| self.fail(path, format_args!("{why}"))),
        }
    }

    fn object(&mut self, object: &'a Object, fields: &mut Map<String, Value>, path: &Path) -> bool {
        if self.repair {
            let before = fields.len();
            fields.retain(|key, field| {
                let optional = field.is_null() && !object.required.contains(key);
                !(optional
                    && object.properties.get(key).is_some_and(|&id| !self.matches(id, field)))
            });
            self.has_repaired |= fields.len() < before;
        }
        let complete = self.each(&object.required, |walk, name| {
            fields.contains_key(name)
                || walk.fail(&Path::Key(path, name), format_args!("is required"))
        });
        let valid = self.each(fields.iter_mut(), |walk, (key, field)| {
            let path = Path::Key(path, key);
            let mut schemas = object.describing(key).peekable();
            match (schemas.peek(), object.others) {
                (None, Some(id)) => walk.other_property(id, field, &path, object.properties.keys()),
                _ => walk.each(schemas, |walk, id| walk.node(id, field, &path)),
            }
        });
        complete && valid
    }

    fn other_property<'k>(
        &mut self,
        id: NodeId,
        field: &mut Value,
        path: &Path,
        known: impl Iterator<Item = &'k String>,
    ) -> bool {
        if !self.rules.is_never(id) {
            return self.node(id, field, path);
        }
        let known: Vec<_> = known.collect();
        self.fail(path, format_args!("unknown property; the known ones are {known:?}"))
    }

    fn union(&mut self, all: &[NodeId], exactly_one: bool, value: &mut Value, path: &Path) -> bool {
        if self.repair
            && value.is_string()
            && !all.iter().any(|&id| self.matches(id, value))
            && let Some(decoded) = decode_quoted(value)
            && all.iter().any(|&id| self.is_likely(id, &decoded) || decoded.is_object())
        {
            (*value, self.has_repaired) = (decoded, true);
        }
        // Usually a tag or the type leaves one branch, whose own problems say the most.
        let likely: Vec<_> = all.iter().copied().filter(|&id| self.is_likely(id, value)).collect();
        if let [only] = likely[..] {
            return self.node(only, value, path);
        }
        let wanted = if exactly_one { 2 } else { 1 };
        match likely.iter().filter(|&&id| self.matches(id, value)).take(wanted).count() {
            0 => {}
            1 => return true,
            _ => {
                return self.fail(path, format_args!("matches more than one of the allowed forms"));
            }
        }
        let repairable = if self.repair { &likely[..] } else { &[] };
        for &id in repairable {
            let mut repaired = value.clone();
            if self.trial(id, &mut repaired) {
                *value = repaired;
                return true;
            }
        }
        self.explain_union(all, value, path)
    }

    fn explain_union(&mut self, all: &[NodeId], value: &Value, path: &Path) -> bool {
        if self.trials > 0 {
            return false;
        }
        let outer = std::mem::take(&mut self.problems);
        let mut reasons = Vec::new();
        for &id in all {
            // Explaining nested unions multiplies too, so each one spends a share of the budget.
            self.steps += MOST_STEPS / 10_000;
            self.node(id, &mut value.clone(), path);
            reasons.extend(self.problems.drain(..).next());
        }
        self.problems = outer;
        self.fail(path, format_args!("matches none of the allowed forms ({})", reasons.join(" | ")))
    }

    /// False if a look at the top of the value already rules the schema out.
    fn is_likely(&self, id: NodeId, value: &Value) -> bool {
        let allows = |id: NodeId, value: &Value| {
            let is_enum = |rule: &&Rule| matches!(rule, Rule::Enum(_));
            self.rules.nodes[id].iter().filter(is_enum).all(|rule| violation(rule, value).is_none())
        };
        allows(id, value)
            && self.rules.nodes[id].iter().all(|rule| match (rule, value) {
                (Rule::Type(types), _) => has_type(types, value),
                (Rule::Object(object), Value::Object(fields)) => {
                    let tag = |name| Some((*object.properties.get(name)?, fields.get(name)?));
                    let absent = |name| !fields.contains_key(name);
                    let is_foreign =
                        !object.required.is_empty() && object.required.iter().all(absent);
                    !is_foreign
                        && object.required.iter().filter_map(tag).all(|(id, v)| allows(id, v))
                }
                _ => true,
            })
    }

    /// Collects the properties that the schema, or a matching part of it, says something about.
    fn find_described(
        &mut self,
        id: NodeId,
        inner: bool,
        value: &mut Value,
        found: &mut BTreeSet<String>,
    ) {
        let keys = |value: &Value| {
            value.as_object().into_iter().flat_map(Map::keys).cloned().collect::<Vec<_>>()
        };
        for rule in &self.rules.nodes[id] {
            let parts = match rule {
                Rule::Object(object) => {
                    let described = |key: &String| {
                        object.others.is_some() || object.describing(key).next().is_some()
                    };
                    found.extend(keys(value).into_iter().filter(described));
                    found.extend(object.properties.keys().cloned());
                    continue;
                }
                Rule::Unevaluated(_) if inner => return found.extend(keys(value)),
                Rule::All(parts) | Rule::Any { branches: parts, .. } => parts.clone(),
                Rule::Dependent(name, id) if value.get(name).is_some() => vec![*id],
                Rule::If { test, then, .. } if self.matches(*test, value) => {
                    then.iter().chain([test]).copied().collect()
                }
                Rule::If { otherwise, .. } => otherwise.iter().copied().collect(),
                _ => continue,
            };
            for part in parts {
                if self.matches(part, value) {
                    self.find_described(part, true, value, found);
                }
            }
        }
    }
}

impl Object {
    fn describing<'a>(&'a self, key: &'a str) -> impl Iterator<Item = NodeId> + 'a {
        let matching = self.patterns.iter().filter(move |(pattern, _)| pattern.is_match(key));
        self.properties.get(key).copied().into_iter().chain(matching.map(|(_, id)| *id))
    }
}
