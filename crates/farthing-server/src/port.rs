//! The console's loopback port, shared by the processes of one home directory, and the election of its listener.
//!
//! Uses file locks, since the OS releases them when a process dies and no other program can impersonate their holder.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use farthing_wallet::{Error, Home, Result};

/// Contains the port number. Locked while a process selects the port.
const PORT_FILE: &str = "console.port";
/// Locked by the process that listens.
const LISTENER_FILE: &str = "console.lock";
/// An exiting process may release its lock shortly before its socket.
const BIND_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The home's port. Other processes block on `PORT_FILE` until this is dropped.
pub(crate) struct PortClaim {
    pub port: u16,
    /// `None` if another process listens.
    pub listener: Option<ConsoleListener>,
    _port_lock: File,
}

/// The bound socket, with the lock on `LISTENER_FILE`.
pub(crate) struct ConsoleListener {
    listener: TcpListener,
    lock: File,
}

impl ConsoleListener {
    /// Serves `router` in a background task, which holds the lock.
    pub fn serve(self, router: Router) -> io::Result<()> {
        let Self { listener, lock } = self;
        // A page that is sent in two parts must not wait for the first to be acknowledged.
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
        tokio::spawn(async move {
            let _lock = lock;
            axum::serve(listener, router).await
        });
        Ok(())
    }
}

impl PortClaim {
    /// Reuses the stored port, unless another program has bound it.
    pub fn acquire(home: &Home) -> Result<Self> {
        Self::try_acquire(home).map_err(|cause| Error::File { path: home.file(PORT_FILE), cause })
    }

    fn try_acquire(home: &Home) -> io::Result<Self> {
        let open = |name| File::options().read(true).write(true).create(true).truncate(false).open(home.file(name));
        let (mut port_file, lock) = (open(PORT_FILE)?, open(LISTENER_FILE)?);
        port_file.lock()?;
        let mut text = Vec::new();
        port_file.read_to_end(&mut text)?;
        let stored_port = String::from_utf8_lossy(&text).trim().parse::<u16>().ok();

        match (lock.try_lock(), stored_port) {
            (Err(TryLockError::WouldBlock), Some(port)) => {
                return Ok(Self { port, listener: None, _port_lock: port_file });
            }
            (Err(TryLockError::Error(error)), _) => return Err(error),
            _ => {}
        }
        let listener = bind_listener(stored_port.unwrap_or(0))?;
        let port = listener.local_addr()?.port();
        if stored_port != Some(port) {
            port_file.set_len(0)?;
            port_file.rewind()?;
            writeln!(port_file, "{port}")?;
        }
        Ok(Self { port, listener: Some(ConsoleListener { listener, lock }), _port_lock: port_file })
    }
}

fn bind_listener(preferred: u16) -> io::Result<TcpListener> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = bind(preferred).or_else(|_| {
        std::thread::sleep(BIND_RETRY_DELAY);
        bind(preferred).or_else(|_| bind(0))
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
