//! Ranking texts against a query: by keywords, by vectors, and by both.
//!
//! ```
//! # use amphi_core::ranking::KeywordIndex;
//! let mut index = KeywordIndex::new();
//! index.insert("mail", "sendEmail: writes to one or more people");
//! index.insert("weather", "get_forecast: the weather in a city");
//! assert_eq!(index.search("forecasts for cities", 5)[0].key, "weather");
//! ```

mod fusion;
mod hits;
mod keywords;
mod stem;
mod terms;
mod vectors;

pub use fusion::fuse;
pub use hits::{Hit, best};
pub use keywords::KeywordIndex;
pub use terms::{TERMS_VERSION, for_each_term, terms};
pub use vectors::{dot, normalize};
