//! How durable a commit is when it returns.

/// What a commit must survive before it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// The death of the process. It reaches the disk with the next commit that waits for it, or within 5 ms.
    Buffered,
    /// Loss of power. This is for signatures, keys and the owner's decisions.
    Synced,
}
