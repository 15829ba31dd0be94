//! MCP on standard input and output.

use std::io;

use rmcp::model::JsonRpcMessage;
use rmcp::service::{RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};

use super::deliveries::PendingDeliveries;
use super::server::Server;

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves until the host closes standard input.
pub async fn serve_stdio(server: Server) -> io::Result<()> {
    let (input, output) = open_stdio_sockets().unwrap_or_else(|| {
        let (input, output) = rmcp::transport::io::stdio_pipes();
        (Box::new(input), Box::new(output))
    });
    let transport = AcknowledgingTransport {
        lines: AsyncRwTransport::new(input, output),
        pending_deliveries: server.pending_deliveries.clone(),
    };
    match server.serve(transport).await {
        Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    }
}

/// rmcp's transport, which also acknowledges each reply that it has written.
struct AcknowledgingTransport {
    lines: AsyncRwTransport<RoleServer, Input, Output>,
    pending_deliveries: PendingDeliveries,
}

impl Transport<RoleServer> for AcknowledgingTransport {
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<RoleServer>) -> impl Future<Output = io::Result<()>> + 'static {
        let response_id =
            if let JsonRpcMessage::Response(response) = &message { Some(response.id.clone()) } else { None };
        let (written, pending_deliveries) = (self.lines.send(message), self.pending_deliveries.clone());
        async move {
            written.await?;
            if let Some(id) = response_id {
                pending_deliveries.acknowledge(id).await;
            }
            Ok(())
        }
    }

    fn receive(&mut self) -> impl Future<Output = Option<RxJsonRpcMessage<RoleServer>>> {
        self.lines.receive()
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> {
        self.lines.close()
    }
}

/// Node hosts give their child processes sockets, which rmcp would read and write through a thread pool.
#[cfg(unix)]
fn open_stdio_sockets() -> Option<(Input, Output)> {
    use std::os::fd::{AsFd, BorrowedFd};
    use std::os::unix::net::UnixStream;

    let as_socket = |stream: BorrowedFd<'_>| {
        Some(UnixStream::from(stream.try_clone_to_owned().ok()?)).filter(|socket| socket.local_addr().is_ok())
    };
    let register =
        |socket: UnixStream| socket.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(socket)).ok();
    let (input, output) = (as_socket(io::stdin().as_fd())?, as_socket(io::stdout().as_fd())?);
    Some((Box::new(register(input)?), Box::new(register(output)?)))
}

#[cfg(not(unix))]
fn open_stdio_sockets() -> Option<(Input, Output)> {
    None
}
