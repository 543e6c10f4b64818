use amphi::prelude::*;

fn main() {
    let _ = Agent::new(amphi::model_from_env());
}
