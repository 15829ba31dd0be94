//! Kills the binary at random times during purchases, and then checks its invariants against the sandbox's chains.
//!
//! Each round raises the cap, and several servers compete for the added budget. Some rounds also crash the database or
//! fill the disk. A call that a killed server left unanswered is retried on a later one with the same request key.

#[cfg(unix)]
#[path = "kill_test/mod.rs"]
mod kill_test;

#[cfg(unix)]
fn main() -> anyhow::Result<()> {
    kill_test::main()
}

#[cfg(not(unix))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the kill test needs Unix")
}
