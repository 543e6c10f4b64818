//! The version mark of stored values.

use serde::{Deserialize, Serialize};

use super::error::Result;

/// A format version from 1 to `N`. New values have `N`, and a higher one is refused.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub(crate) struct Version<const N: u32>(pub u32);

impl<const N: u32> Default for Version<N> {
    fn default() -> Self {
        Self(N)
    }
}

impl<const N: u32> TryFrom<u32> for Version<N> {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        let why = || {
            format!("this is format version {found}, and this release of Amphi reads version {N}")
        };
        (1..=N).contains(&found).then_some(Self(found)).ok_or_else(why)
    }
}
