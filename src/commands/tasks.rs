//! Asking several servers at once.

use std::panic::resume_unwind;

use tokio::task::spawn_local;

pub(super) use crate::server::on_this_thread as run;

/// Runs them side by side, and gives their results in order.
pub async fn all<T: 'static>(
    tasks: impl IntoIterator<Item = impl Future<Output = T> + 'static>,
) -> Vec<T> {
    let running: Vec<_> = tasks.into_iter().map(spawn_local).collect();
    let mut results = Vec::new();
    for task in running {
        // Nothing cancels them, so an error is a panic.
        results.push(task.await.unwrap_or_else(|error| resume_unwind(error.into_panic())));
    }
    results
}
