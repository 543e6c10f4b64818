//! Taking one case to its end: attempts, faults between any two polls, and people who answer.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use amphi::platform::clock_millis;
use amphi::prelude::*;
use amphi::store::Store;
use amphi::{ErrorKind, Mode, Need, Resolution, Result};
use futures_util::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};

use crate::case::{Case, Fault, Feature};
use crate::checks;
use crate::program::{agent, decide};
use crate::world::{Process, RUN, World};

pub const SESSION: &str = "s";
const MOST_ATTEMPTS: usize = 200;

/// The application that starts the run, and resumes it until it is over.
pub struct Application {
    pub world: Arc<World>,
    faults: VecDeque<(u32, Fault)>,
    deploy: usize,
    is_other_run_due: bool,
    pub other_runs: usize,
    /// The messages that `send` accepted in attempts that could store them.
    pub mail: Vec<String>,
    sent: usize,
}

/// Gives the story, or what is wrong with it.
pub fn run(case: &Case) -> Result<Vec<String>, String> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let (world, faults) = (World::new(case.clone()), case.faults.iter().copied().collect());
    let (deploy, is_other_run_due, other_runs, mail, sent) = Default::default();
    let mut application = Application {
        world: world.clone(),
        faults,
        deploy,
        is_other_run_due,
        other_runs,
        mail,
        sent,
    };
    let checked = runtime.unwrap().block_on(async {
        let ended = application.finish().await?;
        checks::check(&mut application, ended).await
    });
    let story = std::mem::take(&mut world.facts().story);
    checked.map_err(|finding| format!("{}\n=> {finding}", story.join("\n"))).map(|()| story)
}

/// A step's failure that an attempt recorded before it was cut off ends the next attempt instead.
fn is_replayed_fault(error: &amphi::Error) -> bool {
    error.message().contains("outage") || error.message().starts_with("saving session `helper")
}

impl Application {
    pub fn input(&self) -> &'static str {
        if self.world.case.workflow.is_empty() { "script 0" } else { "the input" }
    }

    /// `None` is a run that was cancelled.
    async fn finish(&mut self) -> Result<Option<Outcome>, String> {
        for _ in 0..MOST_ATTEMPTS {
            let failed_writes = self.world.facts().failed_writes;
            let ended = self.attempt().await?;
            let has_failed_write = self.world.facts().failed_writes > failed_writes;
            match ended {
                Some(Ok(outcome)) => return self.calm().map(|()| Some(outcome)),
                Some(Err(_)) if has_failed_write => {}
                Some(Err(error)) if error.kind() == ErrorKind::Cancelled => {
                    return self.calm().map(|()| None);
                }
                Some(Err(error)) if error.waits().is_empty() && !is_replayed_fault(&error) => {
                    return Err(format!("an attempt failed by itself: {error:?}"));
                }
                _ => {}
            }
            self.answer_waits().await;
            if std::mem::take(&mut self.is_other_run_due) {
                self.other_run().await?;
            }
        }
        Err("the run never ends".into())
    }

    /// No more faults from here on.
    fn calm(&mut self) -> Result<(), String> {
        let mut facts = self.world.facts();
        (facts.fails_next_request, facts.fails_next_write) = (false, None);
        self.faults.clear();
        facts.violations.pop().map_or(Ok(()), Err)
    }

    /// Runs the agent until it ends, or crashes or is dropped, which gives `None`.
    pub async fn attempt(&mut self) -> Result<Option<Result<Outcome>>, String> {
        let (world, process) = (self.world.clone(), Process::start(&self.world));
        let (case, failed_writes) = (&world.case, world.facts().failed_writes);
        let mode = if case.workflow.is_empty() { Mode::Agent } else { Mode::Amphibious };
        let mut run = agent(&process, self.deploy)
            .run(self.input())
            .with_id(RUN.into())
            .mode(mode)
            .data(process.clone());
        if case.has(Feature::Session) {
            run = run.session(SESSION);
        }
        let (handle, endings) = (run.handle(), Arc::new(Mutex::new(Vec::new())));
        let mut work = if case.has(Feature::Streamed) {
            let endings = endings.clone();
            let mut events = run
                .on_event(move |event| endings.lock().unwrap().push(event.is_terminal()))
                .stream();
            async move {
                while StreamExt::next(&mut events).await.is_some() {
                    tokio::task::yield_now().await;
                }
                events.await
            }
            .boxed()
        } else {
            run.into_future().boxed()
        };
        world.tell("-- an attempt begins");
        let mut mail = Vec::new();
        let disturbed = poll_fn(|cx| {
            if let Poll::Ready(ended) = work.poll_unpin(cx) {
                return Poll::Ready(Some(ended));
            }
            self.faults.iter_mut().take(1).for_each(|(polls, _)| *polls = polls.saturating_sub(1));
            let Some((_, fault)) = self.faults.pop_front_if(|(polls, _)| *polls == 0) else {
                return Poll::Pending;
            };
            world.tell(format!("!! {fault:?}"));
            match fault {
                Fault::Crash => return Poll::Ready((process.crash(), None).1),
                Fault::Drop => return Poll::Ready(None),
                Fault::Cancel => handle.cancel("enough"),
                Fault::Mail => {
                    self.sent += 1;
                    mail.extend(
                        Some(format!("mail {}", self.sent)).filter(|text| handle.send(text)),
                    );
                }
                Fault::ProviderError => world.facts().fails_next_request = true,
                Fault::StoreError { is_stored } => world.facts().fails_next_write = Some(is_stored),
                Fault::Deploy => self.deploy += 1,
                Fault::OtherRun => self.is_other_run_due = true,
                Fault::Signal => world.send_signal().now_or_never().unwrap(),
                Fault::Suspend => handle.suspend(),
            }
            Poll::Pending
        });
        let ended = timeout(Duration::from_secs(86_400), disturbed)
            .await
            .map_err(|_| "an attempt hangs")?;
        drop(work);
        // A dropped run closes in the background.
        sleep(Duration::from_secs(60)).await;
        world.tell(format!(
            "-- it gives {:?}",
            ended.as_ref().map(|it| it.as_ref().map(|outcome| &outcome.output))
        ));

        // A run that was dropped before its start was stored never began, and has no input either.
        let has_begun = !world.store.steps_of(RUN.into()).await.unwrap().is_empty();
        if has_begun && !process.has_crashed() && world.facts().failed_writes == failed_writes {
            self.mail.append(&mut mail);
        }
        let endings = endings.lock().unwrap();
        if !endings.is_empty()
            && endings.iter().position(|is_last| *is_last) != Some(endings.len() - 1)
        {
            return Err("an attempt's events do not end with exactly one terminal event".into());
        }
        let unreleased = world.facts().loaded_states;
        if unreleased == 0 {
            Ok(ended)
        } else {
            Err("an extension's state was never released".into())
        }
    }

    /// People answer some of the waits. Time passes between attempts anyway.
    async fn answer_waits(&self) {
        let world = &self.world;
        for (index, wait) in world.store.open_waits().await.unwrap().into_iter().enumerate() {
            let has_happened = |id: Option<u64>| {
                id.is_some_and(|id| world.facts().effects.contains_key(&(id as u32)))
            };
            let resolution = match &wait.need {
                _ if index > 0 && world.random(2) == 0 => continue,
                _ if wait.check_in_time(clock_millis()).is_err() => continue,
                Need::Time => continue,
                _ if wait.due_ms.is_some() && world.random(3) == 0 => continue,
                Need::Signal { .. } => {
                    world.send_signal().await;
                    continue;
                }
                Need::Approval(request) => decide(world, request).into(),
                Need::Outcome { arguments, .. } if has_happened(arguments["id"].as_u64()) => {
                    Resolution::Succeeded("done".into())
                }
                Need::Outcome { .. } => Resolution::Retry,
                _ => Resolution::Answer("yes".into()),
            };
            world.tell(format!("a person answers {} with {resolution:?}", wait.step));
            world.store.resolve(&wait, resolution).unwrap();
        }
    }

    /// A run of another agent on the session, which nothing may keep from succeeding.
    pub async fn other_run(&mut self) -> Result<(), String> {
        self.other_runs += 1;
        let agent = Agent::new(amphi::testing::ScriptedModel::new([format!(
            "answer: other {}",
            self.other_runs
        )]));
        self.world.tell("another run uses the session");
        let ended = agent.sessions(self.world.store.clone()).run("hello").session(SESSION).await;
        ended.map(drop).map_err(|error| format!("another run on the session failed: {error}"))
    }
}
