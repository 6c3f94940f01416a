//! Spreads one worker's reads over replicas by weight and load.

use super::ReplicaSet;
use crate::config::MAX_REPLICAS;

struct Replica {
    weight: i64,
    running: i64,
    /// How much it is owed in the weighted rotation.
    credit: i64,
}

pub struct Balancer(Vec<Replica>);

impl Balancer {
    pub fn new(weights: impl Iterator<Item = u32>) -> Self {
        let idle = |_| Replica { weight: 1, running: 0, credit: 0 };
        let mut balancer = Self((0..MAX_REPLICAS).map(idle).collect());
        balancer.set_weights(weights);
        balancer
    }

    /// Reads that are running stay counted.
    pub fn set_weights(&mut self, weights: impl Iterator<Item = u32>) {
        for (replica, weight) in self.0.iter_mut().zip(weights) {
            (replica.weight, replica.credit) = (weight.into(), 0);
        }
    }

    /// Starts a read on the replica with the fewest running reads for its weight, so a slow one
    /// gets fewer. Equals take turns in proportion to their weights.
    pub fn start(&mut self, among: ReplicaSet) -> Option<usize> {
        let load = |a: usize, b: usize| {
            (self.0[a].running * self.0[b].weight).cmp(&(self.0[b].running * self.0[a].weight))
        };
        let lightest = among.iter().min_by(|&a, &b| load(a, b))?;
        let equals: ReplicaSet = among.iter().filter(|&at| load(at, lightest).is_eq()).collect();
        let mut total = 0;
        for at in equals.iter() {
            self.0[at].credit += self.0[at].weight;
            total += self.0[at].weight;
        }
        let chosen = equals.iter().max_by_key(|&at| self.0[at].credit)?;
        self.0[chosen].credit -= total;
        self.0[chosen].running += 1;
        Some(chosen)
    }

    pub fn finish(&mut self, replica: usize) {
        self.0[replica].running -= 1;
    }
}
