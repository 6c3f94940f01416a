//! The causes of doubt, and what an operator is told about each.

/// Why the server at some replica's address could be the primary.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DoubtCause {
    /// The primary has a replication channel from it.
    SourceOfPrimary,
    /// It is writable and detached, and was not seen to detach from a writable primary.
    SecondRoot,
    /// It is detached or looks promoted, and has transactions that the primary lacks.
    LocalTransactions,
    /// It is detached or unreachable, and other replicas follow it.
    Followers,
    /// It looks promoted while the primary is read-only or lost, but does not qualify.
    RefusedPromotion,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Doubt {
    pub replica_index: usize,
    pub cause: DoubtCause,
}

impl Doubt {
    /// The cause and its remedy. "It" is the primary, and `name` is the replica's.
    pub fn describe(&self, name: &str) -> String {
        let (cause, remedy) = match self.cause {
            DoubtCause::SourceOfPrimary => (
                format!("it is set to replicate from {name}"),
                "run STOP REPLICA and RESET REPLICA ALL on the primary".to_owned(),
            ),
            DoubtCause::SecondRoot => (
                format!("{name} is writable and does not replicate from it"),
                format!("turn read_only on at {name}, or remove it from the config file"),
            ),
            DoubtCause::LocalTransactions => (
                format!("{name} was written directly, and has transactions that it lacks"),
                format!("make {name} a read-only replica again, or remove it from the config file"),
            ),
            DoubtCause::Followers => (
                format!("other replicas replicate from {name} instead"),
                format!("point them at the primary, or remove {name} from the config file"),
            ),
            DoubtCause::RefusedPromotion => {
                return format!(
                    "{name} looks promoted, but gets no writes, as it is not the one replica that \
                     was seen to hold all that the primary did. If {name} is the primary now, make \
                     it the [primary] and reload"
                );
            }
        };
        format!(
            "it may have been replaced, since {cause}. If {name} is the primary now, make it the \
             [primary] and reload; otherwise {remedy}"
        )
    }
}
