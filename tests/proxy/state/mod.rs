//! A session's state is its own, whichever server connections it uses.

mod held;
mod leaks;
mod settings;
