//! The servers that speak Chat Completions.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    OpenAi,
    /// Any other server, known only by its URL.
    Compatible,
    DeepSeek,
    OpenRouter,
    Groq,
    Mistral,
}
