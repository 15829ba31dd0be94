//! Serves HTTP on loopback, over connections that a handler can close.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::Router;
use axum::extract::connect_info::Connected;
use axum::response::Response;
use axum::serve::{IncomingStream, Listener};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// Serves `router` on a free port. Cancelling `stop` closes the port and every open connection.
pub async fn serve(router: Router, stop: &CancellationToken) -> io::Result<SocketAddr> {
    let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = tcp.local_addr()?;
    let listener = ClosableListener { tcp, stop: stop.clone() };
    let server = axum::serve(listener, router.into_make_service_with_connect_info::<ConnectionHandle>());
    tokio::spawn(stop.clone().run_until_cancelled_owned(server.into_future()));
    Ok(address)
}

/// Runs `work` on the blocking pool: chain operations hold a lock for milliseconds, and the host shares the runtime.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

/// A handle to the connection of a request.
#[derive(Clone, Debug)]
pub struct ConnectionHandle(CancellationToken);

impl ConnectionHandle {
    /// Closes the connection. The response returned only satisfies the handler's type: none of it is sent.
    pub fn close(&self) -> Response {
        self.0.cancel();
        Response::default()
    }

    /// Sends no response until the server stops.
    pub async fn hang(&self) -> Response {
        self.0.cancelled().await;
        self.close()
    }
}

impl Connected<IncomingStream<'_, ClosableListener>> for ConnectionHandle {
    fn connect_info(stream: IncomingStream<'_, ClosableListener>) -> ConnectionHandle {
        stream.remote_addr().clone()
    }
}

struct ClosableListener {
    tcp: TcpListener,
    stop: CancellationToken,
}

impl Listener for ClosableListener {
    type Io = ClosableStream;
    type Addr = ConnectionHandle;

    async fn accept(&mut self) -> (ClosableStream, ConnectionHandle) {
        let (stream, _peer) = Listener::accept(&mut self.tcp).await;
        let token = self.stop.child_token();
        (ClosableStream { stream, closed: Box::pin(token.clone().cancelled_owned()) }, ConnectionHandle(token))
    }

    fn local_addr(&self) -> io::Result<ConnectionHandle> {
        Ok(ConnectionHandle(self.stop.clone()))
    }
}

/// A stream that fails once its [`ConnectionHandle`] is closed, which makes the server drop it.
struct ClosableStream {
    stream: TcpStream,
    closed: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl ClosableStream {
    fn get_open_stream(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        match self.closed.as_mut().poll(context) {
            Poll::Ready(()) => Err(io::ErrorKind::ConnectionAborted.into()),
            Poll::Pending => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl AsyncRead for ClosableStream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.get_mut().get_open_stream(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for ClosableStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().get_open_stream(context)?.poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().get_open_stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().get_open_stream(context)?.poll_shutdown(context)
    }
}
