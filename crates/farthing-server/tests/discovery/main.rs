//! Searches through a real wallet, against catalogues on loopback.

mod catalogues;
mod listings;
mod ranking;
mod relevance;
mod support;
