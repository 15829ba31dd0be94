//! Termination signals.

use std::io;

/// What a shell reports for a program that Ctrl-C has ended.
pub const INTERRUPTED: u8 = 130;

#[cfg(unix)]
pub async fn wait_for_termination() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted,
        _ = terminate.recv() => Ok(()),
    }
}

/// Windows has no SIGTERM. A supervisor sends Ctrl-Break, and a closing window or a shutdown has an event of its own.
#[cfg(windows)]
pub async fn wait_for_termination() -> io::Result<()> {
    use tokio::signal::windows::{ctrl_break, ctrl_close, ctrl_shutdown};

    let (mut break_signal, mut close, mut shutdown) = (ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted,
        _ = break_signal.recv() => Ok(()),
        _ = close.recv() => Ok(()),
        _ = shutdown.recv() => Ok(()),
    }
}
