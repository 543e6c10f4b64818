//! A model's profile, and the rules that it is written in.

use std::fmt;

use amphi_core::{Effort, Result};

use crate::error::misconfigured;

/// What a model can do, as far as Amphi knows. It is shown as the rules that
/// [`ModelBuilder::profile`](crate::ModelBuilder::profile) takes.
///
/// ```
/// let model = amphi_providers::model("ollama:gpt-oss:20b").profile("window=32768");
/// let profile = model.resolved_profile()?;
/// assert_eq!((profile.context_window(), profile.takes_images()), (Some(32768), false));
/// # Ok::<(), amphi_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// The levels that it takes, from the lowest, each with its name in the protocol.
    pub(crate) efforts: Vec<(Effort, String)>,
    pub(crate) thinking: Thinking,
    pub(crate) default_reasoning: bool,
    pub(crate) window: Option<u32>,
    pub(crate) output: Option<u32>,
    pub(crate) tools: Support,
    pub(crate) forced_calls: Support,
    /// Whether tools can be sent and yet forbidden. Some local servers ignore the tool choice.
    pub(crate) forbid_calls: bool,
    pub(crate) temperature: Support,
    pub(crate) native_output: NativeFormat,
    /// Whether the model gets to read that format. A local server only constrains its tokens.
    pub(crate) reads_format: bool,
    pub(crate) strict: bool,
    /// Whether strict mode takes bounds, patterns and formats.
    pub(crate) strict_constraints: bool,
    pub(crate) images: bool,
    pub(crate) pdf: bool,
    pub(crate) audio: bool,
    /// Whether a tool's result can hold a document, in a protocol whose results are mostly text.
    pub(crate) files_in_results: bool,
    /// Whether the provider's own tools can stand beside functions.
    pub(crate) mixed_tools: bool,
    /// Whether a tool can be loaded in the middle of a conversation.
    pub(crate) deferred_tools: bool,
    pub(crate) system: SystemPrompt,
    /// Whether a user's message may only follow the model's, and must come first.
    pub(crate) alternate: bool,
    pub(crate) plain_names: bool,
    pub(crate) reasoning_back: bool,
    /// Whether a call without a thought signature is rejected.
    pub(crate) signed_calls: bool,
    /// Whether signed thinking is rejected once anything before it has changed.
    pub(crate) bound_thinking: bool,
    pub(crate) limit_field: &'static str,
    /// Settings that are never sent, as paths with dots.
    pub(crate) omit: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Support {
    Never,
    UnlessReasoning,
    Always,
}

impl Support {
    pub fn holds(self, is_reasoning: bool) -> bool {
        self == Self::Always || (self == Self::UnlessReasoning && !is_reasoning)
    }
}

/// When the protocol's own output format can be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NativeFormat {
    Never,
    /// Its grammar would leave the model no way to call a tool.
    WithoutTools,
    Always,
}

/// How an effort is put to the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Thinking {
    Levels,
    Budget,
    Switch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SystemPrompt {
    Usual,
    /// As the first message, in a protocol that has a field for it too.
    Message,
    /// As the start of the first user's message.
    User,
}

type Words<T> = &'static [(&'static str, T)];

const YES_NO: Words<bool> = &[("yes", true), ("no", false)];
const SUPPORT: Words<Support> = &[
    ("yes", Support::Always),
    ("no", Support::Never),
    ("unless_reasoning", Support::UnlessReasoning),
];
const NATIVE: Words<NativeFormat> = &[
    ("yes", NativeFormat::Always),
    ("no", NativeFormat::Never),
    ("without_tools", NativeFormat::WithoutTools),
];
const THINKING: Words<Thinking> =
    &[("levels", Thinking::Levels), ("budget", Thinking::Budget), ("switch", Thinking::Switch)];
const SYSTEM: Words<SystemPrompt> = &[
    ("usual", SystemPrompt::Usual),
    ("message", SystemPrompt::Message),
    ("user", SystemPrompt::User),
];
const LIMITS: Words<&str> =
    &[("max_tokens", "max_tokens"), ("max_completion_tokens", "max_completion_tokens")];
const EFFORTS: Words<Effort> = &[
    ("off", Effort::Off),
    ("minimal", Effort::Minimal),
    ("low", Effort::Low),
    ("medium", Effort::Medium),
    ("high", Effort::High),
    ("xhigh", Effort::XHigh),
];

/// Declares the rules whose value is one of a few words, and their defaults.
macro_rules! choices {
    ($($rule:ident: $words:ident = $default:expr,)*) => {
        /// That of a model which the table does not know.
        impl Default for Profile {
            fn default() -> Self {
                let levels = [Effort::Off, Effort::Low, Effort::Medium, Effort::High];
                let efforts = levels.map(|level| (level, usual_name(level).into())).into();
                Self { efforts, window: None, output: None, omit: Vec::new(), $($rule: $default),* }
            }
        }

        impl Profile {
            fn choose(&mut self, rule: &str, value: &str) -> Result<(), String> {
                match rule {
                    $(stringify!($rule) => self.$rule = meaning($words, value)?,)*
                    _ => {
                        let known = concat!("efforts, window, output, omit", $(", ", stringify!($rule)),*);
                        return Err(format!("the rules are {known}"));
                    }
                }
                Ok(())
            }

            fn choices(&self) -> Vec<(&'static str, &'static str)> {
                vec![$((stringify!($rule), word($words, self.$rule))),*]
            }
        }
    };
}

choices! {
    thinking: THINKING = Thinking::Levels,
    default_reasoning: YES_NO = false,
    tools: SUPPORT = Support::Always,
    forced_calls: SUPPORT = Support::Always,
    forbid_calls: YES_NO = true,
    temperature: SUPPORT = Support::Always,
    native_output: NATIVE = NativeFormat::WithoutTools,
    reads_format: YES_NO = false,
    strict: YES_NO = false,
    strict_constraints: YES_NO = true,
    images: YES_NO = true,
    pdf: YES_NO = false,
    audio: YES_NO = false,
    files_in_results: YES_NO = false,
    mixed_tools: YES_NO = true,
    deferred_tools: YES_NO = false,
    system: SYSTEM = SystemPrompt::Usual,
    alternate: YES_NO = false,
    plain_names: YES_NO = false,
    reasoning_back: YES_NO = true,
    signed_calls: YES_NO = false,
    bound_thinking: YES_NO = false,
    limit_field: LIMITS = "max_tokens",
}

impl Profile {
    /// The levels of effort that the model takes, from the lowest. None, if it cannot reason.
    pub fn efforts(&self) -> Vec<Effort> {
        self.efforts.iter().map(|(level, _)| *level).collect()
    }

    /// How many tokens a request may hold.
    pub fn context_window(&self) -> Option<u32> {
        self.window
    }

    /// The most tokens that one reply can have.
    pub fn max_output(&self) -> Option<u32> {
        self.output
    }

    /// Whether images are sent to it.
    pub fn takes_images(&self) -> bool {
        self.images
    }

    /// Applies rules such as `window=8192 images=no`.
    pub(crate) fn apply(&mut self, rules: &str) -> Result<()> {
        rules.split_whitespace().try_for_each(|rule| {
            self.set(rule)
                .map_err(|why| misconfigured(format!("{rule:?} is no rule of a profile: {why}")))
        })
    }

    fn set(&mut self, rule: &str) -> Result<(), String> {
        let (name, value) = rule.split_once('=').ok_or("write NAME=VALUE")?;
        let tokens = || match value.parse() {
            Ok(tokens @ 1..) => Ok(Some(tokens)),
            _ if value == "unknown" => Ok(None),
            _ => Err("it takes a number of tokens, or unknown"),
        };
        let list = value.split(',').filter(|item| !item.is_empty() && *item != "none");
        match name {
            "window" => self.window = tokens()?,
            "output" => self.output = tokens()?,
            "omit" if value == "none" => self.omit.clear(),
            "omit" => {
                self.omit.extend(list.map(Into::into));
                self.omit.sort();
                self.omit.dedup();
            }
            "efforts" => {
                self.efforts = list.map(level).collect::<Result<_, _>>()?;
                self.efforts.sort();
            }
            _ => self.choose(name, value)?,
        }
        Ok(())
    }

    /// The lowest level that is at least `wanted`, or else the highest.
    pub(crate) fn nearest(&self, wanted: Effort) -> Option<Effort> {
        let mut levels = self.efforts.iter().map(|(level, _)| *level);
        levels.clone().find(|level| *level >= wanted).or_else(|| levels.next_back())
    }

    /// What the protocol calls a level.
    pub(crate) fn name_of(&self, level: Effort) -> &str {
        let known = self.efforts.iter().find(|(known, _)| *known == level);
        known.map_or(usual_name(level), |(_, name)| name)
    }

    /// The rule `efforts`, with the levels that `keep` accepts.
    pub(super) fn efforts_rule(&self, keep: impl Fn(Effort) -> bool) -> String {
        let shown = |(level, name): &(Effort, String)| match word(EFFORTS, *level) {
            own if name == usual_name(*level) => own.to_owned(),
            own => format!("{own}:{name}"),
        };
        let levels: Vec<_> = self.efforts.iter().filter(|it| keep(it.0)).map(shown).collect();
        format!("efforts={}", or_none(&levels))
    }

    pub(crate) fn omits(&self, setting: &str) -> bool {
        self.omit.iter().any(|path| path == setting)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = |count: Option<u32>| count.map_or("unknown".into(), |count| count.to_string());
        let (window, output) = (tokens(self.window), tokens(self.output));
        write!(f, "{} window={window} output={output}", self.efforts_rule(|_| true))?;
        self.choices().iter().try_for_each(|(rule, value)| write!(f, " {rule}={value}"))?;
        write!(f, " omit={}", or_none(&self.omit))
    }
}

fn or_none(items: &[String]) -> String {
    if items.is_empty() { "none".into() } else { items.join(",") }
}

/// Reads `LEVEL` or `LEVEL:NAME`.
fn level(text: &str) -> Result<(Effort, String), String> {
    let (own, name) = text.split_once(':').map_or((text, None), |(own, name)| (own, Some(name)));
    let level = meaning(EFFORTS, own)?;
    Ok((level, name.unwrap_or(usual_name(level)).to_owned()))
}

fn usual_name(level: Effort) -> &'static str {
    if level == Effort::Off { "none" } else { word(EFFORTS, level) }
}

fn meaning<T: Copy>(words: Words<T>, given: &str) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| *word == given).map(|(_, meaning)| *meaning);
    let all = || words.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
    found.ok_or_else(|| format!("it takes {}", all()))
}

fn word<T: PartialEq>(words: Words<T>, value: T) -> &'static str {
    words.iter().find(|(_, meaning)| *meaning == value).map_or("", |(word, _)| word)
}

/// For models that are given a number of tokens to think with.
pub(crate) fn thinking_budget(effort: Effort) -> u32 {
    match effort {
        Effort::Off => 0,
        Effort::Minimal => 1024,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16_384,
        _ => 24_576,
    }
}
