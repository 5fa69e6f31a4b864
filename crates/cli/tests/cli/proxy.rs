//! TCP proxies between the CLI and a server, which make races and failures deterministic.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use bloomgate_harness::Server;

use crate::support::{Cli, generate_lines};

/// The number of items in the file `ids` that [`start_crashing_proxy`] writes.
pub const CRASH_ITEM_COUNT: u64 = 300_000;

/// Listens on a free loopback port. Returns the listener and its `redis://` URL.
fn bind_listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Connects to the server on `port`, and starts a thread that forwards its replies to `downstream`.
fn connect_upstream(port: u16, downstream: &TcpStream) -> TcpStream {
    let upstream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut reader = upstream.try_clone().unwrap();
    let mut writer = downstream.try_clone().unwrap();
    thread::spawn(move || io::copy(&mut reader, &mut writer));
    upstream
}

/// Returns the URL of a proxy for `server` that passes each request that contains `pattern` to
/// `hook` before forwarding it.
pub fn start_proxy(
    server: &Server,
    pattern: &'static str,
    hook: impl FnMut(&str) + Send + 'static,
) -> String {
    start_switchable_proxy(Arc::new(server.port.into()), pattern, hook)
}

/// Like [`start_proxy`], but a change of `port` closes the connections, and new ones go to that
/// port, as at the address of a managed service.
pub fn start_switchable_proxy(
    port: Arc<AtomicU16>,
    pattern: &'static str,
    hook: impl FnMut(&str) + Send + 'static,
) -> String {
    let (listener, url) = bind_listener();
    let hook = Arc::new(Mutex::new(hook));
    thread::spawn(move || {
        for mut downstream in listener.incoming().flatten() {
            let upstream_port = port.load(SeqCst);
            let mut upstream = connect_upstream(upstream_port, &downstream);
            for stream in [&downstream, &upstream] {
                stream.set_nodelay(true).unwrap();
            }
            let (port, hook) = (Arc::clone(&port), Arc::clone(&hook));
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = downstream.read(&mut buffer) {
                    let request = String::from_utf8_lossy(&buffer[..length]);
                    if request.contains(pattern) {
                        hook.lock().unwrap()(&request);
                    }
                    if port.load(SeqCst) != upstream_port {
                        _ = downstream.shutdown(Shutdown::Both);
                        break;
                    }
                    upstream.write_all(&buffer[..length]).unwrap();
                }
                _ = upstream.shutdown(Shutdown::Both);
            });
        }
    });
    url
}

/// Returns the URL of a proxy for `server`. Before each request that contains `pattern`, it sends
/// `add_command` with a new item to `written_server`, and waits until `server` has that write.
pub fn start_writing_proxy(
    server: &Server,
    pattern: &'static str,
    written_server: &Server,
    add_command: &str,
) -> String {
    let mut writer = written_server.connect();
    let replica_count = writer.read_info("replication", "connected_slaves");
    let (add_command, mut index) = (add_command.to_owned(), 0);
    start_proxy(server, pattern, move |_| {
        index += 1;
        writer.run(&format!("{add_command} late:{index}")).to_int();
        writer.run(&format!("WAIT {replica_count} 0")).to_int();
    })
}

/// Starts a proxy for one connection to `server`, which stops forwarding at the first read that
/// contains `pattern`. Returns the proxy's URL, and a channel that receives a message at that point.
pub fn start_stalling_proxy(
    server: &Server,
    pattern: &'static str,
) -> (String, mpsc::Receiver<()>) {
    let (listener, url) = bind_listener();
    let (port, (sender, receiver)) = (server.port, mpsc::channel());
    thread::spawn(move || {
        let (mut downstream, _) = listener.accept().unwrap();
        let mut upstream = connect_upstream(port, &downstream);
        let mut buffer = [0; 16_384];
        while let Ok(length @ 1..) = downstream.read(&mut buffer) {
            if String::from_utf8_lossy(&buffer[..length]).contains(pattern) {
                sender.send(()).unwrap();
                _ = io::copy(&mut downstream, &mut io::sink());
                break;
            }
            upstream.write_all(&buffer[..length]).unwrap();
        }
        _ = upstream.shutdown(Shutdown::Both);
    });
    (url, receiver)
}

/// Starts a proxy that makes `server` lose acknowledged inserts: the server saves a snapshot before
/// the first bulk payload, and is killed and restarted after one megabyte of requests.
///
/// Returns a `Cli` for the proxy, with an input file `ids`, and the server, which stops on drop.
pub fn start_crashing_proxy(server: Server) -> (Cli, Arc<Mutex<Server>>) {
    const SAVE_OFFSET: usize = 20_000;
    const CRASH_OFFSET: usize = 1_000_000;

    let (listener, url) = bind_listener();
    let cli = Cli::new(&url);
    cli.write_file("ids", generate_lines("id", 0..CRASH_ITEM_COUNT));
    let (port, server) = (server.port, Arc::new(Mutex::new(server)));
    let weak_server = Arc::downgrade(&server);
    thread::spawn(move || {
        let (mut offset, mut buffer) = (0, [0; 16_384]);
        for mut downstream in listener.incoming().flatten() {
            let mut upstream = connect_upstream(port, &downstream);
            while let Ok(length @ 1..) = downstream.read(&mut buffer) {
                let byte_range = offset..offset + length;
                offset += length;
                if byte_range.contains(&SAVE_OFFSET) {
                    let server = weak_server.upgrade().unwrap();
                    server.lock().unwrap().connect().run_ok("SAVE");
                } else if byte_range.contains(&CRASH_OFFSET) {
                    weak_server.upgrade().unwrap().lock().unwrap().restart();
                    break;
                }
                upstream.write_all(&buffer[..length]).unwrap();
            }
            _ = downstream.shutdown(Shutdown::Both);
        }
    });
    (cli, server)
}
