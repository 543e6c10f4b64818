//! Recovering the same failure once.
//!
//! A recovery's evidence says where each part of its value stood. When independent recoveries agree
//! on that, it becomes a recipe, which answers like failures without a model.
//!
//! ```
//! # use amphi_core::{Agent, Definition};
//! use amphi_recipes::Recipes;
//!
//! # fn example<A: Definition>(agent: Agent<A>) {
//! let agent = agent.recipes(Recipes::in_memory());
//! # }
//! ```

mod arguments;
mod book;
mod call;
mod collection;
mod context;
mod failure;
mod number;
mod place;
mod reading;
mod recipe;
mod schema;
mod storage;
mod text;
mod upkeep;
mod wording;

pub use book::Recipes;
pub use upkeep::RecipeInfo;

/// The item, if there is exactly one.
fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

/// What all of `answers` say, if there are any and they say the same.
fn unanimous<T: PartialEq>(answers: impl IntoIterator<Item = Option<T>>) -> Option<T> {
    let mut answers = answers.into_iter();
    let first = answers.next()??;
    answers.all(|answer| answer.as_ref() == Some(&first)).then_some(first)
}
