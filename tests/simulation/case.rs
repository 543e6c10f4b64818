//! What a seed stands for: a program, its settings, and what goes wrong.

use fastrand::Rng;

/// A call of a tool. Its number is unique in the case, so the world can count it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read(u32),
    Effect(u32),
    Idempotent(u32),
    /// An effect that needs approval, which even numbers get.
    Gated(u32),
    /// An agent that follows the script of this number, perhaps on a session of its own.
    Nested {
        script: usize,
        has_session: bool,
    },
}

/// One statement of a workflow.
#[derive(Clone, Debug)]
pub enum Op {
    Act(Call),
    ActAll(Vec<u32>),
    Record,
    Sleep,
    Ask,
    Llm,
    EnterAgent(usize),
    /// A read that stalls the first times, in a loop with a timeout.
    Retry {
        id: u32,
        stalls: u32,
    },
    /// A statement that is given up after this many milliseconds.
    Timeout(u64, Box<Op>),
    /// A read that fails. The agent recovers it, or else takes over with this script.
    Fail(u32, Option<usize>),
    /// A sleep of this many milliseconds.
    Nap(u64),
    Signal,
    /// An idempotent effect with a retry policy, which fails the first times.
    Flaky {
        id: u32,
        failures: u32,
    },
    /// A statement with a journaled deadline of this many milliseconds.
    Deadline(u64, Box<Op>),
    /// Branches, of which this many run at once.
    Map(usize, Vec<Vec<Op>>),
    Join(Box<[Op; 2]>),
}

impl Op {
    /// This statement, and all those inside it.
    pub fn all(&self) -> Vec<&Self> {
        let inner = match self {
            Self::Timeout(_, inner) | Self::Deadline(_, inner) => vec![&**inner],
            _ => self.in_branches(),
        };
        [self].into_iter().chain(inner.into_iter().flat_map(Self::all)).collect()
    }

    pub fn in_branches(&self) -> Vec<&Self> {
        match self {
            Self::Map(_, branches) => branches.iter().flatten().collect(),
            Self::Join(both) => both.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn gives_up(&self) -> bool {
        self.all().iter().any(|op| matches!(op, Self::Fail(_, Some(_))))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Crash,
    Drop,
    Cancel,
    Mail,
    ProviderError,
    /// The next write fails, before or after it has been stored.
    StoreError {
        is_stored: bool,
    },
    /// The next attempt has another system prompt, window and number of parallel calls.
    Deploy,
    /// Another run uses the session before the next attempt.
    OtherRun,
    /// A signal reaches the store, whether or not the run waits for one.
    Signal,
    /// A worker shuts down.
    Suspend,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Session,
    Compaction,
    Hooks,
    Approver,
    Streamed,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub seed: u64,
    /// With none, the run is an agent that follows the first script.
    pub workflow: Vec<Op>,
    /// For each agent, the calls of each turn.
    pub scripts: Vec<Vec<Vec<Call>>>,
    pub features: Vec<Feature>,
    /// Each comes this many polls after the one before.
    pub faults: Vec<(u32, Fault)>,
}

struct Generator {
    rng: Rng,
    last_id: u32,
    scripts: Vec<Vec<Vec<Call>>>,
}

impl Generator {
    fn id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn call(&mut self, depth: u32) -> Call {
        match self.rng.u8(..if depth < 2 { 7 } else { 6 }) {
            0 => Call::Read(self.id()),
            1 | 2 => Call::Effect(self.id()),
            3 => Call::Idempotent(self.id()),
            4 | 5 => Call::Gated(self.id()),
            _ => Call::Nested { script: self.script(depth + 1), has_session: self.rng.bool() },
        }
    }

    fn script(&mut self, depth: u32) -> usize {
        let index = self.scripts.len();
        self.scripts.push(Vec::new());
        for _ in 0..self.rng.u8(..4) {
            let turn = (0..self.rng.u8(1..4)).map(|_| self.call(depth)).collect();
            self.scripts[index].push(turn);
        }
        index
    }

    fn op(&mut self) -> Op {
        match self.rng.u8(..13) {
            0..=2 => Op::Act(self.call(0)),
            3 => Op::ActAll((0..self.rng.u8(2..5)).map(|_| self.id()).collect()),
            4 => {
                if self.rng.bool() {
                    Op::Record
                } else {
                    Op::Sleep
                }
            }
            5 => Op::Ask,
            6 => Op::Llm,
            7 => Op::EnterAgent(self.script(1)),
            8 => Op::Retry { id: self.id(), stalls: self.rng.u32(..4) },
            9 | 10 => {
                let inner = if self.rng.bool() {
                    Op::Act(self.call(0))
                } else {
                    Op::EnterAgent(self.script(1))
                };
                Op::Timeout(self.rng.u64(1..60), Box::new(inner))
            }
            _ => Op::Fail(self.id(), (self.rng.u8(..4) == 0).then(|| self.script(1))),
        }
    }

    fn wide_op(&mut self, depth: u32) -> Op {
        match self.rng.u8(..if depth < 2 { 13 } else { 8 }) {
            0..=3 => self.op(),
            4 => Op::Nap([3, 40, 8000][self.rng.usize(..3)]),
            5 | 6 => Op::Signal,
            7 => Op::Flaky { id: self.id(), failures: self.rng.u32(..4) },
            8 | 9 => {
                let limit = [self.rng.u64(..60), 30_000, 100_000][self.rng.usize(..3)];
                match self.wide_op(depth + 1) {
                    // Whether the agent then takes over would depend on the clock.
                    inner if inner.gives_up() => inner,
                    inner => Op::Deadline(limit, Box::new(inner)),
                }
            }
            10 => Op::Join(Box::new([self.wide_op(depth + 1), self.wide_op(depth + 1)])),
            _ => {
                let (most, count) = (self.rng.usize(1..4), self.rng.u8(..4));
                let branch = |_| (0..self.rng.u8(1..3)).map(|_| self.wide_op(depth + 1)).collect();
                Op::Map(most, (0..count).map(branch).collect())
            }
        }
    }
}

impl Case {
    /// A workflow with branches, signals, deadlines and retries.
    pub fn generate_wide(seed: u64) -> Self {
        let Self { features, mut faults, .. } = Self::generate(seed);
        let mut make = Generator { rng: Rng::with_seed(!seed), last_id: 0, scripts: Vec::new() };
        let workflow = (0..make.rng.u8(1..4)).map(|_| make.wide_op(0)).collect();
        let Generator { mut rng, scripts, .. } = make;
        for _ in 0..rng.u8(..4) {
            let fault = if rng.bool() { Fault::Signal } else { Fault::Suspend };
            faults.insert(rng.usize(..=faults.len()), (rng.u32(..25), fault));
        }
        Self { seed, workflow, scripts, features, faults }
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.workflow.iter().flat_map(Op::all)
    }

    pub fn generate(seed: u64) -> Self {
        use {Fault::*, Feature::*};
        let mut make = Generator { rng: Rng::with_seed(seed), last_id: 0, scripts: Vec::new() };
        let length = if make.rng.u8(..3) == 0 { (make.script(0), 0).1 } else { make.rng.u8(1..7) };
        let workflow = (0..length).map(|_| make.op()).collect();
        let Generator { mut rng, scripts, .. } = make;
        let features = [Session, Compaction, Hooks, Approver, Streamed]
            .into_iter()
            .filter(|_| rng.bool())
            .collect();
        let stores = [false, true].map(|is_stored| StoreError { is_stored });
        let kinds = [
            Crash,
            Crash,
            Crash,
            Drop,
            Drop,
            Cancel,
            Mail,
            Mail,
            ProviderError,
            stores[0],
            stores[1],
            Deploy,
            OtherRun,
        ];
        let faults =
            (0..rng.u8(..7)).map(|_| (rng.u32(..25), kinds[rng.usize(..kinds.len())])).collect();
        Self { seed, workflow, scripts, features, faults }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Every case that lacks one thing of this one.
    pub fn smaller(&self) -> Vec<Self> {
        let mut smaller = Vec::new();
        let mut add = |count: usize, remove: &dyn Fn(&mut Self, usize)| {
            for index in 0..count {
                smaller.push(self.clone());
                remove(smaller.last_mut().unwrap(), index);
            }
        };
        add(self.faults.len(), &|case, index| _ = case.faults.remove(index));
        add(self.features.len(), &|case, index| _ = case.features.remove(index));
        add(if self.workflow.len() > 1 { self.workflow.len() } else { 0 }, &|case, index| {
            drop(case.workflow.remove(index))
        });
        for (place, op) in self.workflow.iter().enumerate() {
            let inner = op.all();
            add(inner.len() - 1, &|case, index| case.workflow[place] = inner[index + 1].clone());
            if let Op::Map(most, branches) = op {
                add(branches.len(), &|case, index| {
                    let others = [&branches[..index], &branches[index + 1..]].concat();
                    case.workflow[place] = Op::Map(*most, others);
                });
            }
        }
        for (script, turns) in self.scripts.iter().enumerate() {
            add(turns.len(), &|case, index| drop(case.scripts[script].remove(index)));
            for (turn, calls) in turns.iter().enumerate().filter(|(_, calls)| calls.len() > 1) {
                add(calls.len(), &|case, index| _ = case.scripts[script][turn].remove(index));
            }
        }
        smaller
    }
}
