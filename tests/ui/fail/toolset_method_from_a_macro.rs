use amphi::prelude::*;

macro_rules! getter {
    ($name:ident) => {
        /// Give a number.
        #[tool]
        fn $name(&self) -> u32 {
            0
        }
    };
}

struct Stats;

#[toolset]
impl Stats {
    getter!(visits);
}

fn main() {}
