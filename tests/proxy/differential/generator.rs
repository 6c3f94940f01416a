//! Generates random steps from `grammar.txt`, whose header describes its syntax.

use std::collections::{BTreeMap, VecDeque};

use sluice_lab::Random;

use super::model::{Model, POOL_SIZE};
use super::schedule::{CLIENT_NAMES, Step};

/// Counts the steps that the model rejects too.
const STEPS_PER_SCHEDULE: usize = 400;

/// The alternatives of each rule, each repeated as often as its weight.
pub struct Grammar(BTreeMap<&'static str, Vec<&'static str>>);

impl Grammar {
    pub fn load(is_mariadb: bool) -> Self {
        let (own_prefix, other_prefix) =
            if is_mariadb { ("mariadb: ", "mysql: ") } else { ("mysql: ", "mariadb: ") };
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        let mut rule_name = "";
        for line in include_str!("grammar.txt").lines() {
            if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                rule_name = name;
            } else if !(line.is_empty() || line.starts_with('#') || line.starts_with(other_prefix))
            {
                let line = line.strip_prefix(own_prefix).unwrap_or(line);
                let (weight, template) = (line.split_once("x "))
                    .and_then(|(weight, template)| Some((weight.parse().ok()?, template)))
                    .unwrap_or((1, line));
                rules.entry(rule_name).or_default().extend(vec![template; weight]);
            }
        }
        Self(rules)
    }

    fn expand_template(&self, template: &str, client_name: &str, random: &mut Random) -> String {
        let Some(start) = template.find(['$', '{']) else { return template.into() };
        let rest = &template[start + 1..];
        let (replacement, suffix) = if template[start..].starts_with('{') {
            let (choices, suffix) = rest.split_once('}').expect("a `{` has no `}`");
            (*random.pick(&choices.split('|').collect::<Vec<_>>()), suffix)
        } else {
            let is_name_end = |character: char| !character.is_ascii_lowercase() && character != '_';
            match rest.split_at(rest.find(is_name_end).unwrap_or(rest.len())) {
                ("own", suffix) => (client_name, suffix),
                (name, suffix) => {
                    let rule = self.0.get(name).unwrap_or_else(|| panic!("no rule ${name}"));
                    (*random.pick(rule), suffix)
                }
            }
        };
        let mut expand = |part| self.expand_template(part, client_name, random);
        format!("{}{}{}", &template[..start], expand(replacement), expand(suffix))
    }
}

pub struct Generator<'a> {
    grammar: &'a Grammar,
    random: Random,
    /// The templates that this schedule draws from.
    templates: Vec<&'static str>,
    client_index: usize,
    /// For each client, the remaining commands of a sequence.
    pending_commands: [VecDeque<String>; CLIENT_NAMES.len()],
    step_count: usize,
}

impl<'a> Generator<'a> {
    pub fn new(grammar: &'a Grammar, seed: u64) -> Self {
        let mut random = Random(seed);
        // Swarm testing: a schedule with few features reaches their rare combinations.
        let mut templates = grammar.0["every_schedule"].clone();
        for feature in &grammar.0["feature"] {
            if random.one_in(4) {
                templates.extend([*feature; 3]);
            }
        }
        let mut pending_commands: [VecDeque<_>; CLIENT_NAMES.len()] = Default::default();
        pending_commands[0].push_back(grammar.expand_template("$first_step", "a", &mut random));
        Self { grammar, random, templates, client_index: 0, pending_commands, step_count: 0 }
    }

    pub fn generate_step(&mut self, model: &Model) -> Option<Step> {
        if self.step_count == STEPS_PER_SCHEDULE {
            return None;
        }
        if self.step_count > 0 && self.random.one_in(2) {
            self.select_client();
        }
        while model.count_other_pinned(self.client_index) >= POOL_SIZE {
            self.select_client();
        }
        self.step_count += 1;
        loop {
            if let Some(command) = self.pending_commands[self.client_index].pop_front() {
                return Some(Step::new(self.client_index, &command));
            }
            let template = self.select_template(model);
            let client_name = CLIENT_NAMES[self.client_index];
            let sequence = self.grammar.expand_template(template, client_name, &mut self.random);
            let commands: VecDeque<_> = sequence.split(" && ").map(String::from).collect();
            // Clients share a connection only while at most one of them is pinned.
            let exhausts_pool = model.count_other_pinned(self.client_index) > 0
                && model.adds_pin(&Step::new(self.client_index, &commands[0]));
            if !exhausts_pool || self.random.one_in(4) {
                self.pending_commands[self.client_index] = commands;
            }
        }
    }

    fn select_client(&mut self) {
        self.client_index = self.random.below(CLIENT_NAMES.len() as u64) as usize;
    }

    fn select_template(&mut self, model: &Model) -> &'static str {
        if model.is_pinned(self.client_index) && self.random.one_in(8) {
            let needs_reset = model.is_pinned_permanently(self.client_index);
            return if needs_reset || self.random.one_in(4) { "$end_session" } else { "$unpin" };
        }
        self.random.pick::<&str>(&self.templates)
    }
}
