//! A TCP proxy in front of a primary, whose port stays the same across a failover.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::thread;

use bloomgate_harness::Server;

pub struct Service {
    pub port: u16,
    primary_port: Arc<AtomicU16>,
}

fn spawn_forwarder(mut reader: TcpStream, mut writer: TcpStream) {
    _ = writer.set_nodelay(true);
    thread::spawn(move || {
        _ = io::copy(&mut reader, &mut writer);
        _ = writer.shutdown(Shutdown::Both);
    });
}

impl Service {
    pub fn start(primary: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let primary_port = Arc::new(AtomicU16::new(primary.port));
        let service = Self {
            port: listener.local_addr().unwrap().port(),
            primary_port: Arc::clone(&primary_port),
        };
        thread::spawn(move || {
            for downstream in listener.incoming().flatten() {
                if let Ok(upstream) = TcpStream::connect(("127.0.0.1", primary_port.load(SeqCst))) {
                    spawn_forwarder(
                        downstream.try_clone().unwrap(),
                        upstream.try_clone().unwrap(),
                    );
                    spawn_forwarder(upstream, downstream);
                }
            }
        });
        service
    }

    /// Sends new connections to `primary`.
    pub fn route_to(&self, primary: &Server) {
        self.primary_port.store(primary.port, SeqCst);
    }
}
