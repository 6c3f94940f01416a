//! Executes each step on the reference server and on the target, and compares the replies.

use std::sync::atomic::{AtomicU64, Ordering};

use super::comparison::{Difference, compare_replies};
use super::environment::Environment;
use super::known_differences::KnownDifference;
use super::model::Model;
use super::schedule::{CLIENT_NAMES, Command, LoginOptions, ReplicaAction, Step};
use super::session::Session;
use crate::raw::{Caps, Expect, Reply, com};

const LOCK_WAIT_TIMEOUT: &str = "error 1205";

/// The result of playing a schedule, up to its first difference.
pub struct Outcome {
    /// The steps that the model allowed. If there is a difference, the last one showed it.
    pub steps: Vec<Step>,
    pub difference: Option<Difference>,
    pub known_differences: Vec<KnownDifference>,
}

/// Why a schedule ends before its last step.
enum Stop {
    Difference(Difference),
    KnownDifference,
}

impl From<Difference> for Stop {
    fn from(difference: Difference) -> Self {
        Self::Difference(difference)
    }
}

struct Player<'a> {
    environment: &'a mut Environment,
    model: Model,
    capabilities: Caps,
    known_differences: Vec<KnownDifference>,
    /// For each connected client, its session on the reference server and that on the target.
    sessions: [Option<[Session; 2]>; CLIENT_NAMES.len()],
}

pub fn play_schedule(environment: &mut Environment, steps: &[Step]) -> Outcome {
    let mut steps = steps.iter().cloned();
    play_steps(environment, |_| steps.next())
}

/// Plays the steps that `next_step` returns, and skips those that the model rejects.
pub fn play_steps(
    environment: &mut Environment,
    mut next_step: impl FnMut(&Model) -> Option<Step>,
) -> Outcome {
    environment.reset_state();
    let (model, known_differences, sessions) = Default::default();
    let capabilities = Caps::empty();
    let mut player = Player { environment, model, capabilities, known_differences, sessions };
    let (mut steps, mut result) = (Vec::new(), Ok(()));
    while result.is_ok()
        && let Some(step) = next_step(&player.model)
    {
        if player.model.allows(&step) {
            result = player.play_step(&step);
            steps.push(step);
        }
    }
    let cleanup_result = player.finish(result.is_ok());
    let difference = match result {
        Err(Stop::Difference(difference)) => Some(difference),
        _ => cleanup_result.err(),
    };
    Outcome { steps, difference, known_differences: player.known_differences }
}

impl Player<'_> {
    fn play_step(&mut self, step: &Step) -> Result<(), Stop> {
        let client_index = step.client_index;
        match step.command {
            Command::Capabilities(capabilities) => self.capabilities = capabilities,
            Command::Replicas(action) => self.environment.control_replicas(action),
            Command::Concurrent(ref sql) => self.execute_concurrently(sql)?,
            Command::Disconnect { sends_quit } => self.disconnect(client_index, sends_quit)?,
            Command::Connect(options) => {
                self.disconnect(client_index, true)?;
                self.connect(client_index, options)?;
            }
            _ => {
                if self.sessions[client_index].is_none() {
                    self.connect(client_index, LoginOptions::DEFAULT)?;
                }
                let may_disconnect = self.model.may_disconnect(step);
                let mut reply = self.execute_command(client_index, &step.command)?;
                let is_blocked =
                    reply.as_ref().is_some_and(|reply| reply.text == LOCK_WAIT_TIMEOUT);
                assert!(!is_blocked, "the model allowed a step that waits for a lock: {step}");
                self.model.record_step(step, reply.as_ref());
                if may_disconnect {
                    reply = self.execute_command(client_index, &Command::Ping)?;
                }
                if reply.is_some_and(|reply| reply.text == "closed") {
                    self.disconnect(client_index, false)?;
                }
            }
        }
        Ok(())
    }

    /// Sluice pipelines reads on one connection only while several are in flight.
    fn execute_concurrently(&mut self, sql: &str) -> Result<(), Difference> {
        let steps: Vec<_> = (0..CLIENT_NAMES.len())
            .map(|client_index| Step::new(client_index, sql))
            .filter(|step| self.sessions[step.client_index].is_some() && self.model.allows(step))
            .collect();
        let [expected, actual] = [0, 1].map(|side| {
            let sessions = self.sessions.iter_mut().enumerate();
            let mut clients: Vec<_> = sessions
                .filter(|(index, _)| steps.iter().any(|step| step.client_index == *index))
                .map(|(_, sessions)| &mut sessions.as_mut().unwrap()[side].client)
                .collect();
            clients.iter_mut().for_each(|client| client.start(sql));
            Vec::from_iter(clients.into_iter().map(|client| client.read(sql, Expect::Results)))
        });
        for (step, (expected, actual)) in steps.iter().zip(expected.iter().zip(&actual)) {
            compare_replies(expected, actual).map_or(Ok(()), Err)?;
            self.model.record_step(step, Some(expected));
        }
        Ok(())
    }

    /// Returns the reference server's last reply.
    fn execute_command(
        &mut self,
        client_index: usize,
        command: &Command,
    ) -> Result<Option<Reply>, Stop> {
        let sessions = self.sessions[client_index].as_mut().unwrap();
        let [mut expected, actual] =
            sessions.each_mut().map(|session| session.execute_command(command));
        for (expected, actual) in expected.iter().zip(&actual) {
            let Some(difference) = compare_replies(expected, actual) else { continue };
            let known =
                KnownDifference::classify(command, actual, &difference, &self.model, client_index)
                    .ok_or(difference)?;
            self.known_differences.push(known);
            if known.ends_schedule() {
                return Err(Stop::KnownDifference);
            }
        }
        Ok(expected.pop())
    }

    fn connect(&mut self, client_index: usize, options: LoginOptions) -> Result<(), Difference> {
        static SESSION_COUNT: AtomicU64 = AtomicU64::new(0);
        let session_number = SESSION_COUNT.fetch_add(1, Ordering::Relaxed);
        let [(reference, expected), (target, actual)] = (self.environment.get_ports())
            .map(|port| Session::connect(port, options, self.capabilities, session_number));
        self.sessions[client_index] = Some([reference, target]);
        compare_replies(&expected, &actual).map_or(Ok(()), Err)
    }

    fn disconnect(&mut self, client_index: usize, sends_quit: bool) -> Result<(), Difference> {
        let Some(thread_id) = self.close_sessions(client_index, sends_quit) else { return Ok(()) };
        self.environment.wait_for_reference_thread(thread_id);
        self.environment.wait_for_equal_state(client_index)
    }

    /// Returns the client's thread id on the reference server, if it was connected.
    fn close_sessions(&mut self, client_index: usize, sends_quit: bool) -> Option<u32> {
        self.model.record_disconnect(client_index);
        let mut sessions = self.sessions[client_index].take()?;
        if sends_quit {
            sessions.iter_mut().for_each(|session| session.client.send(&[com::QUIT]));
        }
        Some(sessions[0].client.id)
    }

    /// Disconnects all clients, and compares their tables if `compares_tables` is set.
    fn finish(&mut self, compares_tables: bool) -> Result<(), Difference> {
        let (client_indexes, thread_ids): (Vec<_>, Vec<_>) = (0..CLIENT_NAMES.len())
            .filter_map(|index| Some((index, self.close_sessions(index, true)?)))
            .unzip();
        self.environment.control_replicas(ReplicaAction::Resume);
        thread_ids.into_iter().for_each(|id| self.environment.wait_for_reference_thread(id));
        self.environment.roll_back_prepared_transactions();
        (client_indexes.into_iter().filter(|_| compares_tables))
            .try_for_each(|index| self.environment.wait_for_equal_state(index))
    }
}
