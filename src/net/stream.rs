//! A TCP connection, with or without TLS.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::time::Duration;

use rustix::net::SendFlags;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

/// Finds peers that vanished without closing, well before the kernel's default of two hours.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Stream {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok(Self::Plain(socket))
    }

    pub fn io(&mut self) -> Pin<&mut dyn Duplex> {
        match self {
            Self::Plain(socket) => Pin::new(socket),
            Self::Tls(tls) => Pin::new(&mut **tls),
        }
    }

    /// Returns how much has been sent without the runtime, which is asked about any that is left.
    #[inline(always)]
    pub fn send_at_once(&self, bytes: &[u8]) -> usize {
        let Self::Plain(socket) = self else { return 0 };
        rustix::net::send(socket, bytes, SendFlags::empty()).unwrap_or(0)
    }

    pub fn socket(&mut self) -> &mut TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls.get_mut().0,
        }
    }

    /// Registers a socket that another worker opened with this thread's runtime.
    pub fn adopt(&mut self) -> io::Result<()> {
        let socket = self.socket();
        *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }
}
