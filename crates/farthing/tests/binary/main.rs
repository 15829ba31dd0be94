//! Runs the built binary against the sandbox, as an agent and an owner would. Each module is one topic.

mod support;

mod approvals;
mod audit;
mod buying;
mod caps;
mod clocks;
mod console;
mod deduplication;
#[cfg(feature = "sandbox")]
mod demo;
#[cfg(all(unix, feature = "sandbox"))]
mod docs;
mod faulty_nodes;
mod faulty_sellers;
mod history;
mod hosted;
mod interruptions;
mod keys;
#[cfg(target_os = "linux")]
mod limits;
mod outbox;
mod protocols;
mod records;
mod responses;
mod restores;
mod retention;
mod secrets;
mod sessions;
mod setup;
mod store;
mod transfers;
