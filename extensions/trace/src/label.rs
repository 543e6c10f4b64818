//! The labels of the notes that the views know.

pub const BROKE_OFF: &str = "text before it broke off";
pub const CANCELLED: &str = "cancelled";
pub const CHANGED_BY: &str = "changed by";
pub const EVIDENCE: &str = "evidence";
pub const MODEL_GOT: &str = "the model got";
pub const RECIPE: &str = "recipe";
pub const REFUSAL: &str = "refusal";
pub const RETRY: &str = "retry";
pub const SUPPLIED_BY: &str = "supplied by";
pub const WAITS: &str = "waits";
pub const WITHDRAWN: &str = "withdrawn";

/// The notes that put a [mark](crate::Step::marks) on their step, and their marks.
pub const MARKS: [(&str, &str); 5] = [
    (RETRY, "retried"),
    (WITHDRAWN, "withdrawn"),
    (MODEL_GOT, "cut for the model"),
    (CHANGED_BY, "hook"),
    (SUPPLIED_BY, "hook"),
];

/// Whether a note explains how its step ended, so that even a short tree shows it.
pub fn explains(label: &str) -> bool {
    MARKS.iter().any(|(marked, _)| *marked == label)
        || [BROKE_OFF, CANCELLED, EVIDENCE, RECIPE, REFUSAL, WAITS].contains(&label)
}
