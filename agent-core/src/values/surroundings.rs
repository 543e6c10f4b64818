//! Letting a listener put a tool's code inside something of its own, such as a span.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use super::sync::lock;

type Wrapper = dyn Fn(&mut dyn FnMut()) + Send + Sync;

/// What surrounds the code of a call that is about to run.
#[derive(Clone, Default)]
pub struct Surroundings(Weak<Wrappers>);

impl Surroundings {
    /// Has `wrapper` called around each stretch of the tool's code: each poll of an async tool, and
    /// the whole of a sync one. It must call what it is given.
    pub fn add(&self, wrapper: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) {
        self.0.upgrade().inspect(|wrappers| lock(&wrappers.0).push(Arc::new(wrapper)));
    }
}

impl fmt::Debug for Surroundings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Surroundings")
    }
}

/// The call owns these, so that an event which somebody keeps does not keep a span open.
#[derive(Default)]
pub(crate) struct Wrappers(Mutex<Vec<Arc<Wrapper>>>);

impl Wrappers {
    pub fn surroundings(self: &Arc<Self>) -> Surroundings {
        Surroundings(Arc::downgrade(self))
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        fn nest(wrappers: &[Arc<Wrapper>], work: &mut dyn FnMut()) {
            match wrappers.split_first() {
                Some((outer, inner)) => outer(&mut || nest(inner, work)),
                None => work(),
            }
        }
        let (wrappers, mut work, mut output) = (lock(&self.0).clone(), Some(work), None);
        nest(&wrappers, &mut || work.take().into_iter().for_each(|work| output = Some(work())));
        output.expect("a wrapper calls what it is given")
    }
}
